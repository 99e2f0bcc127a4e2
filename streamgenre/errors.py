"""Errors that a user can fix. Their messages name the file or setting, and the cause."""

from importlib.util import find_spec


class StreamgenreError(Exception):
    """Base of every error that the command line prints as one line."""


class AudioError(StreamgenreError):
    """Audio that cannot be opened or decoded, or is too short."""


class TooLargeError(AudioError):
    """An upload past the limit on size or duration."""

    @classmethod
    def of_bytes(cls, limit: int) -> TooLargeError:
        return cls(f"the upload is larger than the limit of {limit >> 20} MiB")


class ModelError(StreamgenreError):
    """A model file that cannot be loaded, or a provider that cannot run it."""


class ConfigError(StreamgenreError):
    """A setting that is unknown or has a bad value."""


class LedgerError(StreamgenreError):
    """An airtime ledger that is missing or cannot be read."""


class ClusterError(StreamgenreError):
    """A Dask scheduler that cannot be reached, or workers that keep dying."""


class StorageError(StreamgenreError):
    """A library's folder or service that cannot be read or written."""


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ConfigError(f"this needs the extra {extra!r}: pip install '.[{extra}]'")
