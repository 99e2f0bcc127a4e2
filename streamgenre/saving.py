"""The former name of `streamgenre.atomic`."""

from streamgenre.atomic import atomic_write as written_whole

__all__ = ["written_whole"]
