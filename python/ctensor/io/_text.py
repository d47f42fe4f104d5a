"""Text files as blocks of whole lines, compressed or not."""

import bz2
import gzip
import lzma
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ctensor import _ctensor
from ctensor._files import FileError, FilePath, as_path, replacing

MAX_LINE_BYTES = 128 << 20
BLOCK_BYTES_PER_THREAD = 256 << 10
_SMALL_BLOCK_BYTES = 64 << 10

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


def _decode(line: bytes, number: int) -> str:
    try:
        if b"\0" not in line:  # which is valid UTF-8, but is how UTF-16 looks
            return line.decode().removeprefix("\N{BYTE ORDER MARK}")
        bad = 0
    except UnicodeDecodeError as error:
        bad = line[error.start]
    raise ValueError(f"line {number}: expected UTF-8 text, found the byte {bad:#04x}")


@dataclass(frozen=True)
class Text:
    """A text file, or the lines of a plain one that lie between two offsets."""

    path: str
    start: int = 0
    stop: int | None = None

    @classmethod
    def at(cls, path: FilePath) -> "Text":
        """Return the whole of a file."""
        return cls(as_path(path))

    def can_reread(self) -> bool:
        """Tell a file from a pipe."""
        return stat.S_IFMT(os.stat(self.path).st_mode) in (stat.S_IFREG, stat.S_IFDIR)

    def length(self) -> int:
        """Return how many bytes of text there are, or 0 where only reading would tell."""
        if suffixes(self.path)[1]:
            return 0
        return (os.path.getsize(self.path) if self.stop is None else self.stop) - self.start

    def split(self, part_bytes: int) -> list["Text"]:
        """Cut a whole plain file at the first line end after every `part_bytes`."""
        length, cuts = self.length(), [0]
        if length <= part_bytes:
            return [self]
        with open(self.path, "rb") as file:
            while cuts[-1] + part_bytes < length:
                file.seek(cuts[-1] + part_bytes - 1)
                if not file.readline(MAX_LINE_BYTES).endswith(b"\n") or file.tell() == length:
                    break
                cuts.append(file.tell())
        return [Text(self.path, *ends) for ends in zip(cuts, [*cuts[1:], length], strict=True)]

    def _block_bytes(self) -> int:
        """Enough to keep every thread busy, yet small beside what the text is parsed into."""
        ample = BLOCK_BYTES_PER_THREAD * _ctensor.get_num_threads()
        return min(ample, max(_SMALL_BLOCK_BYTES, (self.length() // 4) or ample))

    def blocks(self, size: int = 0, max_line: int = 0) -> Iterator[memoryview]:
        """Yield whole lines, about `size` bytes at a time, in a buffer that is then reused.

        A last newline is supplied. Only a line over `max_line` gives a block that ends in none.
        """
        max_line = max_line or MAX_LINE_BYTES
        size = min(size or self._block_bytes(), max_line)
        buffer = memoryview(text := bytearray(min(size, (self.length() or size) + 1)))
        codec = _CODECS.get(suffixes(self.path)[1])
        left = None if self.stop is None else self.stop - self.start
        with codec.open(self.path) if codec else open(self.path, "rb") as file:
            if self.start:
                file.seek(self.start)
            held = 0
            while count := self._read_into(file, buffer[held:][:left]):
                left = left and left - count
                end = held + count
                if cut := text.rfind(b"\n", held, end) + 1:
                    yield buffer[:cut]
                    buffer[: end - cut] = buffer[cut:end]
                held = end - cut
                if held == max_line:
                    yield buffer
                    return
                if held == len(buffer):
                    buffer = memoryview(text := text.ljust(min(4 * held, max_line)))
            if held:
                buffer[held] = ord("\n")
                yield buffer[: held + 1]

    def decoded(self, size: int = 0) -> Iterator[list[str]]:
        """Yield the lines of each block of UTF-8, without their ends."""
        before = 0
        with self.naming_errors():
            for block in self.blocks(size):
                if block[-1] != ord("\n"):
                    limit = f"longer than the limit of {len(block)} bytes"
                    raise ValueError(f"line {before + 1}: {limit}")
                lines = bytes(block).splitlines()
                yield [_decode(line, before + n) for n, line in enumerate(lines, 1)]
                before += len(lines)

    def _read_into(self, file: Any, buffer: memoryview) -> int:
        try:
            return int(file.readinto(buffer))
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):
                error.filename = self.path  # type: ignore[union-attr]
                raise
            raise ValueError(f"cannot be decompressed: {error}") from None

    def place(self, line: int) -> str:
        """Name the file and the number in it of this text's line `line`."""
        if self.start:
            before = Text(self.path, 0, self.start)
            line += sum(bytes(block).count(b"\n") for block in before.blocks())
        return f"{self.path}, line {line}"

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file's name in front of a parser's message."""
        try:
            yield
        except FileError:
            raise
        except ValueError as error:
            found = re.fullmatch(r"line (\d+): (.*)", str(error))
            place, cause = (self.place(int(found[1])), found[2]) if found else (self.path, error)
            raise FileError(f"{place}: {cause}") from None
