"""Random tables, written by the csv module in random dialects and read in small blocks."""

import csv
import io
import random

import pytest

from ctensor.io import _csv, _tables
from ctensor.io._tables import Request, Wanted

PIECES = ["a", "007", "\xe9", " ", ",", ";", "\t", "|", '"', '""', "\n", "\r\n", ', "', '" ,', "#"]
REQUEST = Request({"body": Wanted("text"), "price": Wanted("float64")}, keep=("id",))


@pytest.mark.parametrize("seed", range(60))
def test_every_cell_comes_back(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(_tables, "BLOCK_BYTES", rng.choice([100, 300, 10_000]))
    columns = {
        "body": ["".join(rng.choices(PIECES, k=rng.randrange(7))) for _ in range(30)],
        "price": [rng.choice([None, rng.randrange(-999, 999) / 4]) for _ in range(30)],
        "id": [f"{row:03}" for row in range(30)],
    }
    mark, names = rng.choice(".,"), rng.sample(list(columns), 3)
    prices = ["" if one is None else str(one).replace(".", mark) for one in columns["price"]]
    cells = [(columns | {"price": prices})[name] for name in names]
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\n\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([["Prices"]] * rng.randrange(2) + [names, *zip(*cells, strict=True)])
    (path := tmp_path / "a.csv").write_bytes(text.getvalue().encode())

    batches = [[*batch.inputs, *batch.kept] for batch in _csv.batches(str(path), REQUEST)]
    for at, expected in enumerate(columns.values()):
        assert [cell for batch in batches for cell in batch[at].to_pylist()] == expected


def test_a_quote_that_is_never_closed_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(_tables, "BLOCK_BYTES", 100)
    monkeypatch.setattr(_csv, "MAX_ROW_BYTES", 500)
    rows = b'id,price,body\n1,2,"a\n' + b"1,2,a\n" * 1000 + b"\xff, which is never reached"
    (path := tmp_path / "a.csv").write_bytes(rows)
    with pytest.raises(ValueError, match="from row 1: a quote is never closed"):
        list(_csv.batches(str(path), REQUEST))
