"""The saved form of a recipe: a zip file of features.json and the arrays that it refers to."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ctensor.features._stage import Recipe

FORMAT = "ctensor.features"
VERSION = 1
_INDEX = "features.json"
_DTYPES = {"uint8": "u1", "int64": "<i8", "float64": "<f8"}


def pack(recipe: Recipe) -> bytes:
    """Return the contents of a feature file. Equal recipes give equal bytes."""
    members: dict[str, bytes] = {}

    def set_aside(value: Any) -> dict[str, str]:
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        name = f"arrays/{len(members)}"
        members[name] = value.astype(_DTYPES[value.dtype.name]).tobytes()
        return {"$array": name, "dtype": value.dtype.name}

    index = {"format": FORMAT, "version": VERSION, "recipe": recipe}
    text = json.dumps(index, default=set_aside, ensure_ascii=False)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {_INDEX: text.encode("utf-8", "surrogatepass"), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report whatever goes wrong in the block as a fault of the file called `name`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile alone has half a dozen kinds
        cause = f"missing {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is not a ctensor feature file: {cause}") from error


def unpack(content: bytes, name: str) -> Recipe:
    """Return the recipe in the contents of the feature file called `name`."""

    def fetch(value: dict[str, Any]) -> object:
        if "$array" in value:
            return np.frombuffer(archive.read(value["$array"]), _DTYPES[value["dtype"]])
        return bytes.fromhex(value["$bytes"]) if "$bytes" in value else value

    with blaming(name), zipfile.ZipFile(io.BytesIO(content)) as archive:
        text = archive.read(_INDEX)
        header = json.loads(text)
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if (version := header["version"]) == VERSION:
            recipe: Recipe = json.loads(text, object_hook=fetch)["recipe"]
            return recipe
    raise ValueError(
        f"{name} has format version {version!r}, and this ctensor reads version {VERSION}: "
        "upgrade ctensor"
    )
