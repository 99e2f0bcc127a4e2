"""The trainer's own error."""

from streamgenre.errors import StreamgenreError


class DataError(StreamgenreError):
    """Training data that cannot be used as it is."""
