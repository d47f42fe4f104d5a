"""What everything that touches files shares: paths, errors, and writing all or nothing."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

FilePath = str | os.PathLike[str]


class FileError(ValueError):
    """A file is not what its format says. The message starts with the file's name."""


def as_path(path: object, name: str = "path") -> str:
    """Return the argument `name` as a str."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a str or os.PathLike, not {type(path).__name__}")
    return os.fsdecode(path)


def fingerprint(file: FilePath | int) -> tuple[int, int, int]:
    """Return what changes with a file's contents: its size, its time and its inode."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns, status.st_ino


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error.

    Until then, and after any error, an earlier file is untouched. Links are followed and
    permissions kept. A pipe or a device cannot be replaced, and is written to as it is.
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
        with open(draft, "xb") as file:
            if earlier is not None:
                os.fchmod(file.fileno(), stat.S_IMODE(earlier))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, path) from None
        raise
