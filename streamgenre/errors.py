"""Errors that a user can mend. Their messages name the file or setting, and the cause."""


class StreamgenreError(Exception):
    """Base of every error that the command line prints as one line."""


class AudioError(StreamgenreError):
    """Audio that cannot be opened or decoded, or is too short."""


class ModelError(StreamgenreError):
    """A model file that cannot be loaded, or a provider that cannot run it."""


class ConfigError(StreamgenreError):
    """A setting that is unknown or has a bad value."""


class LedgerError(StreamgenreError):
    """An airtime ledger that is missing or cannot be read."""
