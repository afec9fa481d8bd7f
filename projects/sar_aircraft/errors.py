from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake that the user can mend. Its one line names the file, the fault and the remedy."""


class UnsupportedError(UserError):
    """A file that may well be valid, in a form that we do not read."""

    @classmethod
    def of(cls, file: object, what: str, remedy: str) -> UnsupportedError:
        return cls(f"{file}: {what} is unsupported. {remedy}")


class IncompleteWriteError(OSError):
    """GDAL failed to write a file, and does not tell why."""


class DiskFullError(UserError, OSError):
    """There is no room for an output."""


@contextmanager
def building(what: str) -> Iterator[None]:
    """Around building something from a config, where these errors mean a wrong key or value."""
    try:
        yield
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise UserError(f"{what} cannot be built ({reason}). Check the config.") from error
