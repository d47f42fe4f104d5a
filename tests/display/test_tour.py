from pathlib import Path

import nbformat
from nbclient import NotebookClient

TOUR = Path(__file__).parents[2] / "docs" / "tour.ipynb"


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_tour_is_stored_without_outputs_and_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(TOUR, as_version=4)
    assert not outputs(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [kind for output in outputs(notebook) for kind in output.get("data", {})]
    printed = "".join(output.get("text", "") for output in outputs(notebook))
    assert (shown.count("text/html"), shown.count("image/png")) == (4, 1)
    for words in ("times as fast", "out of range", "toarray()", "1 of 12 elements differ"):
        assert words in printed
    assert "Warning" not in printed
