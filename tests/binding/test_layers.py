"""The C sources form layers: each folder uses only earlier ones, and no files use each other."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

CORE = Path(__file__).parents[2] / "csrc"
BINDING = ["support", "values", "tensor", "sparse", "products", "features"]
LAYERS = [
    *["base", "formats", "kernels", "ops", "text", "features", "onnx"],
    *[f"binding/{folder}" for folder in BINDING],
    "binding",
]
NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)
DEFINITION = re.compile(
    r"^(?!static|typedef|extern|CT_INLINE)\w[\w *]*?\b(ct_\w+)(?:\([^;{]*\) \{|(?:\[\w*\])? =)",
    re.MULTILINE,
)
TEXTS = {
    path.relative_to(CORE).as_posix(): path.read_text()
    for path in sorted(CORE.rglob("*"))
    if path.suffix in (".c", ".h", ".inc")
}
CODE = {name: NOT_CODE.sub("", text) for name, text in TEXTS.items()}


def layer_of(name):
    folders = [folder for folder in LAYERS if name.startswith(f"{folder}/")]
    return LAYERS.index(max(folders, key=len))


def uses():
    """For each C file, the other C files whose functions or tables it names."""
    sources = {name: code for name, code in CODE.items() if name.endswith(".c")}
    homes = defaultdict(set)
    for name, code in sources.items():
        for symbol in DEFINITION.findall(code):
            homes[symbol].add(name)
    return {
        name: {
            home
            for symbol in set(re.findall(r"\bct_\w+", code))
            if name not in homes[symbol]
            for home in homes[symbol]
        }
        for name, code in sources.items()
    }


def test_calls_go_only_to_earlier_folders():
    graph = uses()
    assert "formats/convert.c" in graph["binding/sparse/conversions.c"]
    upward = [(a, b) for a, used in graph.items() for b in used if layer_of(b) > layer_of(a)]
    assert upward == []


def test_no_calls_run_in_a_circle():
    graph = uses()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_includes_go_only_to_earlier_folders():
    upward = [
        (name, header)
        for name, text in TEXTS.items()
        for header in re.findall(r'^#include "(\w+/.+)"', text, re.MULTILINE)
        if layer_of("binding/values/" if header == "binding/binding.h" else header) > layer_of(name)
    ]
    assert upward == []


def test_only_the_binding_knows_python():
    knowing = [name for name, code in CODE.items() if re.search(r"Python\.h|\bPyObject\b", code)]
    assert [name for name in knowing if not name.startswith("binding/")] == []


def test_dtypes_are_not_compared_by_their_order():
    by_order = re.compile(r" [<>]=? CT_(BOOL|[IUFC]\d+)\b")
    found = [name for name, code in CODE.items() if by_order.search(code)]
    assert found == ["base/dtype.h"]
