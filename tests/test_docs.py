"""The manual: its examples run, its links lead somewhere, and its reference is true and whole."""

import ast
import inspect
import re
from pathlib import Path

import matplotlib
import pytest

import ctensor as ct
from public_names import public_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
# What the reference calls an instance of each class.
INSTANCES = {
    "A": "ct.SparseTensor",
    "f": "ct.features.Featurizer",
    "m": "ct.wasmcloud.Tensor",
    "p": "ct.pipeline.Pipeline",
    "plan": "ct.Plan",
    "session": "ct.onnx.InferenceSession",
    "t": "ct.Tensor",
}


def examples(page):
    """Compile each ```python block so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        yield compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one namespace and an empty folder; then its tests."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(example, namespace)
    for name in [name for name in namespace if name.startswith("test_")]:
        namespace[name]()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_has_every_public_name():
    code = " ".join(re.findall(r"`([^`]*)`", REFERENCE))
    words = {*re.findall(r"\w+", code), "__call__"}
    assert [name for name, _ in public_names() if name.rpartition(".")[2] not in words] == []


def reference_entries():
    """Yield each dotted name in the first column of the reference, and its arguments or None.

    A name with no owner, as in "`t.sum()`, `mean`", has that of the one before it.
    """
    for cell in re.findall(r"^\| (`.*?) \|", REFERENCE, re.MULTILINE):
        owner = None
        for path, name, arguments in re.findall(r"`(?:([\w.]*)\.)?(\w+)(\(.*?\))?`", cell):
            owner = INSTANCES.get(path, path) or owner
            if owner not in (None, "numpy"):
                yield f"{owner}.{name}", arguments or None


def find(dotted):
    found = ct
    for name in dotted.split(".")[1:]:
        fields = inspect.get_annotations(found) if inspect.isclass(found) else ()
        found = getattr(found, name, None) if name in fields else getattr(found, name)
    return found


def test_every_name_and_argument_in_the_reference_exists():
    entries = list(reference_entries())
    assert len(entries) > 200
    wrong = []
    for dotted, arguments in entries:
        member = find(dotted)
        if not arguments or isinstance(member, property):
            continue
        listed = ast.parse(f"def f{arguments.replace(', ...', '').replace('...', '')}: pass")
        names = {node.arg for node in ast.walk(listed) if isinstance(node, ast.arg)}
        missing = names - set(inspect.signature(member).parameters)
        wrong += [f"{dotted}: {name}" for name in missing]
    assert wrong == []
