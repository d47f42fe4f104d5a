import pytest

from ctensor._cli import main


@pytest.fixture
def ctensor(capsys, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, checks its status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        before = set(tmp_path.iterdir())
        assert main(line.split()) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        if status:
            assert printed.err.startswith("ctensor: error: ")
            assert printed.err.count("\n") == 1
            assert set(tmp_path.iterdir()) == before
        return printed.out + printed.err

    return run
