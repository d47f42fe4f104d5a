"""What everything that touches files shares: paths, errors, steady reading and atomic writing."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from ctensor import _os

FilePath = str | os.PathLike[str]


class FileError(ValueError):
    """A file is not what its format says. The message starts with the file's name."""


def as_path(path: object, name: str = "path") -> str:
    """Return the argument `name` as a str."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a str or os.PathLike, not {type(path).__name__}")
    return os.fsdecode(path)


@contextmanager
def naming_errors(place: FilePath, lines_before: Callable[[], int] = int) -> Iterator[None]:
    """Raise what goes wrong in the block as a FileError that starts with `place`.

    Libraries raise errors of every kind for a damaged file, so only those of the machine pass
    through. A message that starts with "line N: " has `lines_before()` added to N.
    """
    try:
        yield
    except (FileError, MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        name, cause = os.fsdecode(place), str(error)
        if isinstance(error, OSError) and error.errno:
            error.filename = error.filename or name
            raise
        if not isinstance(error, ValueError):
            detail = f"missing {cause}" if isinstance(error, KeyError) else cause
            cause = f"cut short or damaged: {detail or 'it ends early'}"
        elif found := re.fullmatch(r"line (\d+): (.*)", cause, re.DOTALL):
            name, cause = f"{name}, line {int(found[1]) + lines_before()}", found[2]
        raise FileError(f"{name}: {cause}") from (None if isinstance(error, ValueError) else error)


def fingerprint(file: FilePath | int) -> tuple[int, int, int]:
    """Return what changes with a file's contents: its size, its time and its inode."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns, status.st_ino


Stamp = tuple[int, int] | None


def stamp_of(file: FilePath | int) -> Stamp:
    """Return a file's size and time, which are the same on every machine. A pipe has none."""
    status = os.stat(file)
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


class _SteadyFile(io.FileIO):
    def __init__(self, path: str, stamp: Stamp) -> None:
        super().__init__(path)
        self._stamp = stamp or stamp_of(self.fileno())

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        check_unchanged(self.name, self._stamp, self.fileno())
        return count or 0

    def readall(self) -> bytes:
        content = super().readall()
        check_unchanged(self.name, self._stamp, self.fileno())
        return content


def check_unchanged(path: str, stamp: Stamp, descriptor: int | None = None) -> None:
    """Refuse a file that no longer has this stamp."""
    if stamp_of(path if descriptor is None else descriptor) != stamp:
        raise FileError(f"{path}: changed after it was opened")


def reading(path: FilePath, stamp: Stamp = None) -> io.BufferedReader:
    """Open a file whose every read fails once it has changed: since `stamp`, or else since now."""
    return io.BufferedReader(_SteadyFile(as_path(path), stamp))


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error.

    Until then, and after any error, an earlier file is untouched. Links are followed, and
    permissions are obeyed and kept. A pipe or a device is written to as it is.
    """
    path = as_path(path)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".ctensor-{os.urandom(8).hex()}.tmp")
    try:
        earlier = os.stat(path).st_mode if os.path.exists(path) else None
        if earlier is not None and not stat.S_ISREG(earlier):
            with open(path, "wb") as file:
                yield file
            return
        if earlier is not None:  # renaming asks only for the folder's permission
            os.close(os.open(path, os.O_WRONLY))
        with open(draft, "xb") as file:
            if earlier is not None:
                os.chmod(draft, stat.S_IMODE(earlier))
            yield file
            file.flush()
            os.fsync(file.fileno())
        _os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, path) from None
        raise
