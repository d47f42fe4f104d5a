"""The saved form of a recipe: a zip file of one JSON index and the arrays that it refers to."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ctensor._files import FileError
from ctensor.features._stage import Recipe

_DTYPES = {"uint8": "u1", "int64": "<i8", "float32": "<f4", "float64": "<f8"}


class Format(NamedTuple):
    """A kind of file. `module` is the one that loads it, and reads every `version` up to this."""

    module: str
    noun: str
    version: int

    def pack(self, recipe: Recipe) -> bytes:
        """Return the contents of a file. Equal recipes give equal bytes."""
        members: dict[str, bytes] = {}

        def set_aside(value: Any) -> dict[str, str]:
            if isinstance(value, bytes):
                return {"$bytes": value.hex()}
            name = f"arrays/{len(members)}"
            members[name] = value.astype(_DTYPES[value.dtype.name]).tobytes()
            return {"$array": name, "dtype": value.dtype.name}

        index = {"format": f"ctensor.{self.module}", "version": self.version, "recipe": recipe}
        text = json.dumps(index, default=set_aside, ensure_ascii=False)
        members = {f"{self.module}.json": text.encode("utf-8", "surrogatepass"), **members}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
        return content.getvalue()

    def unpack(self, file: BinaryIO, name: str) -> Recipe:
        """Return the recipe in the open file called `name`."""

        def fetch(value: dict[str, Any]) -> object:
            if "$array" in value:
                return np.frombuffer(archive.read(value["$array"]), _DTYPES[value["dtype"]])
            return bytes.fromhex(value["$bytes"]) if "$bytes" in value else value

        with self.blaming(name), zipfile.ZipFile(file) as archive:
            other = "features" if self.module == "pipeline" else "pipeline"
            if f"{other}.json" in archive.namelist():
                raise FileError(f"{name} is no {self.noun} file: open it with ct.{other}.load")
            text = archive.read(f"{self.module}.json")
            header = json.loads(text)
            if header["format"] != f"ctensor.{self.module}":
                raise ValueError(f"its format is {header['format']!r}")
            if (version := header["version"]) > self.version:
                raise FileError(
                    f"{name} has format version {version!r}, and this ctensor reads up to version "
                    f"{self.version}: upgrade ctensor"
                )
            recipe: Recipe = json.loads(text, object_hook=fetch)["recipe"]
            return recipe

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Report whatever goes wrong in the block as a fault of the file called `name`."""
        try:
            yield
        except (FileError, ImportError, MemoryError):
            raise
        except Exception as error:  # zipfile alone has half a dozen kinds, OSError among them
            cause = f"missing {error}" if isinstance(error, KeyError) else error
            verdict = f"is damaged, or is not a ctensor {self.noun} file"
            raise FileError(f"{name} {verdict}: {cause}") from error


FEATURES = Format("features", "feature", 2)
