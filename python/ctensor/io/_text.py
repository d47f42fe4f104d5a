"""Text files as blocks of whole lines, compressed or not."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from ctensor import _ctensor
from ctensor._files import FilePath, Stamp, as_path, naming_errors, reading, replacing, stamp_of

MAX_LINE_BYTES = 128 << 20
BLOCK_BYTES_PER_THREAD = 256 << 10
_SMALL_BLOCK_BYTES = 64 << 10

# In a comment at the top of a file, this promises that the last line ends in a newline.
SIGNATURE = "written by ctensor"
_SIGNED_BYTES = 256
_CUT_HEADER = re.compile(rb"# Column indices are \w+-based;.*")  # ours, before its signature

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


def suffixes(path: FilePath) -> tuple[str, str]:
    """Split off the format's suffix and the compression's, in lower case. Either may be empty."""
    stem, last = os.path.splitext(as_path(path).lower())
    return (os.path.splitext(stem)[1], last) if last in _CODECS else (last, "")


@contextmanager
def writing(path: FilePath) -> Iterator[Any]:
    """Replace `path`, compressing as its suffix says."""
    codec = _CODECS.get(suffixes(path)[1])
    with replacing(path) as file:
        if codec is None:
            yield file
        elif codec is gzip:  # with no time or name in it, equal data gives equal files
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield packed
        else:
            with codec.open(file, "wb") as packed:
                yield packed


@dataclass(frozen=True)
class Text:
    """A text file, or the lines of a plain one that lie between two offsets."""

    path: str
    start: int = 0
    stop: int | None = None
    stamp: Stamp = None  # which every pass over the file must find

    @classmethod
    def at(cls, path: FilePath) -> "Text":
        """Return the whole of a file, as it is now."""
        return cls(as_path(path), stamp=stamp_of(path))

    def can_reread(self) -> bool:
        """Tell a file from a pipe."""
        return os.path.isdir(self.path) or stamp_of(self.path) is not None

    def length(self) -> int:
        """Return how many bytes of text there are, or 0 where only reading would tell."""
        if suffixes(self.path)[1]:
            return 0
        return (os.path.getsize(self.path) if self.stop is None else self.stop) - self.start

    def split(self, part_bytes: int) -> list["Text"]:
        """Cut a whole plain file at the first line end after every `part_bytes`."""
        stamp, length, cuts = self.stamp or stamp_of(self.path), self.length(), [0]
        if length <= part_bytes:
            return [replace(self, stamp=stamp)]
        with reading(self.path, stamp) as file:
            while cuts[-1] + part_bytes < length:
                file.seek(cuts[-1] + part_bytes - 1)
                if not file.readline(MAX_LINE_BYTES).endswith(b"\n") or file.tell() == length:
                    break
                cuts.append(file.tell())
        return [Text(self.path, start, stop, stamp) for start, stop in pairwise([*cuts, length])]

    def _block_bytes(self) -> int:
        """Enough to keep every thread busy, yet small beside what the text is parsed into."""
        ample = BLOCK_BYTES_PER_THREAD * _ctensor.get_num_threads()
        return min(ample, max(_SMALL_BLOCK_BYTES, (self.length() // 4) or ample))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yield a stream of the file's bytes from `start` on, decompressed."""
        codec = _CODECS.get(suffixes(self.path)[1])
        with reading(self.path, self.stamp) as file, codec.open(file) if codec else file as stream:
            if self.start:
                stream.seek(self.start)
            yield stream

    def _pieces(self, size: int, max_line: int) -> Iterator[memoryview]:
        """Yield whole lines in a reused buffer, then what follows the last newline.

        The start of a line over `max_line` is the last piece, and is that long.
        """
        size = min(size or self._block_bytes(), max_line)
        buffer = memoryview(text := bytearray(min(size, (self.length() or size) + 1)))
        left = None if self.stop is None else self.stop - self.start
        with self.open() as file:
            held = 0
            while held < max_line and (count := file.readinto(buffer[held:][:left])):
                left = left and left - count
                end = held + count
                if cut := text.rfind(b"\n", held, end) + 1:
                    yield buffer[:cut]
                    buffer[: end - cut] = buffer[cut:end]
                held = end - cut
                if held == len(buffer) < max_line:
                    buffer = memoryview(text := text.ljust(min(4 * held, max_line)))
            if held:
                yield buffer[:held]

    def blocks(self, size: int = 0, max_line: int = 0) -> Iterator[memoryview]:
        """Yield whole lines, about `size` bytes at a time, in a buffer that is then reused.

        A last newline is supplied. Only a line over `max_line` gives a block that ends in none.
        """
        max_line, top = max_line or MAX_LINE_BYTES, b""
        if self.start:
            with reading(self.path, self.stamp) as file:
                top = file.read(_SIGNED_BYTES)
        for piece in self._pieces(size, max_line):
            top += piece[: _SIGNED_BYTES - len(top)]
            if piece[-1] == ord("\n") or len(piece) == max_line:
                yield piece
            elif SIGNATURE.encode() in top or _CUT_HEADER.fullmatch(top):
                raise ValueError("cut short: ctensor wrote it, but its last line has no newline")
            else:
                yield memoryview(bytearray(piece) + b"\n")

    def decoded(self, size: int = 0) -> Iterator[str]:
        """Yield whole lines of UTF-8, about `size` bytes at a time. The last may have no end."""
        line = 1
        with self.naming_errors():
            for piece in self._pieces(size, MAX_LINE_BYTES):
                if len(piece) == MAX_LINE_BYTES and piece[-1] != ord("\n"):
                    raise ValueError(f"line {line}: longer than the limit of {len(piece)} bytes")
                text = _decode(bytes(piece), line)
                yield text if line > 1 else text.removeprefix("\N{BYTE ORDER MARK}")
                line += text.count("\n")

    def lines(self, size: int = 0) -> Iterator[list[str]]:
        """Yield lists of lines without their ends. A lone CR ends one only where no LF does."""
        for number, text in enumerate(self.decoded(size)):
            end = "\n" if number or self.start or "\n" in text else "\r"
            yield text.replace("\r\n", "\n").removesuffix(end).split(end) if text else []

    def lines_before(self) -> int:
        """Count the file's lines above this text."""
        before = Text(self.path, 0, self.start).blocks() if self.start else ()
        return sum(bytes(block).count(b"\n") for block in before)

    def naming_errors(self) -> AbstractContextManager[None]:
        """Put the file's name in front of errors, and number their lines from the file's top."""
        return naming_errors(self.path, self.lines_before)


def _decode(content: bytes, first_line: int) -> str:
    try:
        if (bad := content.find(b"\0")) < 0:  # which decodes, but is never in text
            return content.decode()
    except UnicodeDecodeError as error:
        bad = error.start
    line = first_line + content.count(b"\n", 0, bad)
    raise ValueError(f"line {line}: expected UTF-8 text, found the byte {content[bad]:#04x}")
