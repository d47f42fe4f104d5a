"""What Windows does otherwise than POSIX, given one behaviour. csrc/base/os.h does this for C."""

import mmap
import os
from typing import IO

_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32


def map_file(file: IO[bytes]) -> mmap.mmap:
    """Map the whole of a file, read-only, and leave its position as it is."""
    descriptor = file.fileno()
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    pages = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    os.lseek(descriptor, position, os.SEEK_SET)  # Windows has rewound it, unknown to its buffer
    return pages


def replace(draft: str, target: str) -> None:
    """Do os.replace. Windows refuses a target that is in use, and this names that cause."""
    try:
        os.replace(draft, target)
    except PermissionError as error:
        if getattr(error, "winerror", None) not in (_ACCESS_DENIED, _SHARING_VIOLATION):
            raise
        cause = "Windows cannot replace a file that is open in a program, or loaded with mmap=True"
        raise PermissionError(error.errno, cause, draft) from error
