"""`predict` on tables, against the fitted pipeline's own answers."""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from anndata import AnnData
from distributed import LocalCluster
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder

import ctensor as ct
from ctensor._cli import main
from ctensor.io import _tables, _typed_tables
from served import classifier

ROWS = 120
TEXTS = ["cheap pills", "lunch\nat noon", 'say "cheap", twice', "", "null"] * 8
BOTH = ["model.pipeline {}", "model.onnx {} --features model.features"]


@cache
def customers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"{row:04}" for row in range(ROWS)],
            "Agent": rng.choice(["007", "7", "NA", "a, b", "Z\xfcrich"], ROWS),
            "spend": rng.integers(1, 9000, ROWS) / 4,
            "floor": rng.integers(1, 4, ROWS),
            "age": np.where(np.arange(ROWS) % 7 == 3, np.nan, rng.integers(18, 80, ROWS)),
        }
    )
    columns = make_column_transformer(
        (OneHotEncoder(), ["Agent", "floor"]),
        (MaxAbsScaler(), ["spend"]),
        (make_pipeline(SimpleImputer(), MaxAbsScaler()), ["age"]),
    )
    y = np.where((frame.Agent == "007") ^ (frame.spend > 1500), "stays", "leaves")
    return frame, make_pipeline(columns, LogisticRegression()).fit(frame, y)


@cache
def served_files(key):
    """The bytes of a pipeline, and of its two halves."""
    sample, fitted = {"table": customers, "text": texts, "records": records}[key]()
    save(fitted, sample)
    return {path.name: path.read_bytes() for path in Path().glob("model.*")}


def texts():
    fitted = make_pipeline(CountVectorizer(lowercase=False), LogisticRegression())
    return TEXTS, fitted.fit(TEXTS, [1, 0, 1, 0, 1] * 8)


def records():
    rows = [{"a": 1.5, "b": 2}, {}, {"c": 3}, {"b": 1}]
    return rows, make_pipeline(DictVectorizer(), LogisticRegression()).fit(rows, [0, 1, 1, 0])


def save(fitted, sample):
    ct.pipeline.from_sklearn(fitted, sample).save("model.pipeline")
    featurizer = ct.features.from_sklearn(fitted[:-1])
    featurizer.save("model.features")
    export(fitted[-1], np.zeros((1, featurizer.n_features), "float32"))


def export(fitted, sample):
    model = to_onnx(fitted, sample, options={LogisticRegression: {"zipmap": False}})
    Path("model.onnx").write_bytes(model.SerializeToString())


def install(key):
    for name, content in served_files(key).items():
        Path(name).write_bytes(content)


@pytest.fixture
def frame(ctensor, monkeypatch):
    """The table, with its model on disk and batches so small that there are several."""
    monkeypatch.setattr(_tables, "BLOCK_BYTES", 900)
    monkeypatch.setattr(_typed_tables, "PARQUET_ROWS", 50)
    install("table")
    return customers()[0].copy()


def write(frame, name, **options):
    if ".parquet" in name:
        frame.to_parquet(name)
    elif ".jsonl" in name:
        frame.to_json(name, orient="records", lines=True)
    else:
        frame.to_csv(name, **{"index": False, "sep": "\t" if ".tsv" in name else ","} | options)


def check(ctensor, line, expected=None):
    assert ctensor(f"predict {line} -o out.csv") == ""
    expected = customers()[1].predict_proba(customers()[0]) if expected is None else expected
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, -2:], expected, atol=1e-5)


@pytest.mark.parametrize("model", BOTH)
@pytest.mark.parametrize("name", ["a.csv", "a.CSV.gz", "a.tsv", "a.parquet", "a.jsonl.xz"])
def test_every_format_in_any_order_and_case(ctensor, frame, model, name):
    shuffled = frame.iloc[:, ::-1].rename(columns=str.upper).astype({"AGENT": "category"})
    write(shuffled, name)
    check(ctensor, model.format(name))


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({}, lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        ({}, lambda text: text.replace("\n", "\r")),
        ({}, lambda text: "\n" + text.replace("\n", "\n\n  \n,,,,\n").rstrip("\n")),
        ({}, lambda text: "Customers, by age\n,,,,\n\n" + text),
        ({}, lambda text: text.replace("\n", ",\n")),
        ({}, lambda text: text.replace("\n0060", "\n" + text.split()[0] + "\n0060")),
        ({"quoting": csv.QUOTE_ALL}, str),
        ({"index": True, "na_rep": "NA"}, str),
        ({"sep": ";"}, lambda text: text.replace(";", "; ")),
        ({"sep": ";", "quoting": csv.QUOTE_NONNUMERIC}, lambda text: text.replace(";", "; ")),
        ({"quoting": csv.QUOTE_ALL}, lambda text: text.replace('","', '", "')),
        ({"quoting": csv.QUOTE_ALL}, lambda text: text.replace('","', '" , "')),
        ({"sep": ";", "decimal": ","}, lambda text: "sep=;\n" + text),
        ({"sep": "\t", "decimal": ","}, str),
        ({"decimal": ","}, str),
    ],
)
def test_a_table_as_people_save_it(ctensor, frame, options, change):
    options = {"index": False, "lineterminator": "\n"} | options
    Path("a.csv").write_bytes(change(frame.to_csv(**options)).encode())
    check(ctensor, "model.pipeline a.csv --keep id")
    assert pd.read_csv("out.csv", dtype=str)["id"].tolist() == frame["id"].tolist()


@pytest.mark.parametrize("name", ["export.txt", "adult.data", "part-0.json"])
def test_a_table_under_another_name(ctensor, frame, name):
    write(frame, "a.jsonl" if "json" in name else "a.tsv")
    next(Path().glob("a.*")).rename(name)
    check(ctensor, f"model.pipeline {name}")


def test_the_decimal_mark_never_changes_within_a_file(ctensor, frame):
    rows = "7\t1\t1.500\t30\n" * 100 + "7\t1\t15\t30\n" * 100 + "7\t1\t2,5\t30\n"
    Path("a.tsv").write_text(HEADER.replace(";", "\t") + rows)
    printed = ctensor("predict model.pipeline a.tsv -o out.csv", status=1)
    assert "row 201: column 'spend' is '2,5'" in printed


@pytest.mark.parametrize(
    ("first", "second", "option"),
    [
        ("1,234.0", "2,000", ""),
        ("1.234,0", "2.000", ""),
        ("1\xa0234,0", "2 000", ""),
        ("1,234", "2,000", "--decimal ."),
    ],
)
def test_thousands_and_decomposed_accents(ctensor, frame, first, second, option):
    Path("a.csv").write_bytes(f"{HEADER}Zu\u0308rich;1;{first};30\n7;1;{second};30\n".encode())
    rows = frame[:2].assign(Agent=["Z\xfcrich", "7"], floor=1, spend=[1234, 2000], age=30)
    check(ctensor, f"model.pipeline a.csv {option}", customers()[1].predict_proba(rows))


def test_json_values_of_several_types(ctensor, frame):
    frame["age"] = frame["age"].astype(object).fillna("n/a")
    write(frame, "a.jsonl")
    check(ctensor, "model.pipeline a.jsonl")
    write(frame.assign(Agent=[*frame.Agent[:-1], 7]), "a.jsonl")
    printed = ctensor("predict model.pipeline a.jsonl -o x.csv", status=1)
    assert "row 120: column 'Agent' is 7 (int64), expected text" in printed


def test_json_with_nan_for_missing_text(ctensor):
    sample = pd.DataFrame({"plan": ["a", np.nan, "b", np.nan]})
    save(
        fitted := make_pipeline(OneHotEncoder(), LogisticRegression()).fit(sample, [0, 1, 0, 1]),
        sample,
    )
    Path("a.jsonl").write_text("\n".join(map(json.dumps, sample.to_dict("records"))))
    check(ctensor, "model.pipeline a.jsonl", fitted.predict_proba(sample))


def test_a_lone_column_with_row_numbers_or_a_line_of_spaces(ctensor):
    install("text")
    expected = texts()[1].predict_proba(["lunch\nat noon", "cheap"])
    for text in ',body\n0,"lunch\nat noon"\n1,cheap', 'body,\n"lunch\nat noon",\n\ncheap,\n':
        Path("a.csv").write_bytes(text.encode())
        check(ctensor, "model.pipeline a.csv", expected)
    Path("a.csv").write_bytes(b'body\n"lunch\nat noon"\n  \ncheap\n')
    assert "--empty-rows" in ctensor("predict model.pipeline a.csv -o x.csv", status=1)
    check(ctensor, "model.pipeline a.csv --empty-rows skip", expected)


def test_documents_after_a_space(ctensor):
    sample = pd.DataFrame({"body": ["ab", " ab", "a, b", "b a"]})
    grams = make_column_transformer((CountVectorizer(analyzer="char"), "body"))
    save(fitted := make_pipeline(grams, LogisticRegression()).fit(sample, [0, 1, 1, 0]), sample)
    Path("a.csv").write_text('id, body\n1, ab\n2,  ab\n3, "a, b"\n4, b a\n')
    check(ctensor, "model.pipeline a.csv", fitted.predict_proba(sample))


def test_json_is_never_scored_as_lines_of_text(ctensor):
    install("text")
    Path("a.json").write_text(json.dumps(TEXTS, indent=1))
    assert "a.json, row 1: " in ctensor("predict model.pipeline a.json -o out.csv", status=1)


def test_categories_that_were_fitted_with_their_spaces(ctensor):
    sample = pd.DataFrame({" city": [" Oslo", " Lima", np.nan, " Oslo"]})
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    save(fitted.fit(sample, [0, 1, 1, 0]), sample)
    Path("a.csv").write_text("id,city\n1,Oslo\n2, Lima\n3,\n4,  Oslo \n")
    check(ctensor, "model.pipeline a.csv", fitted.predict_proba(sample))


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
@pytest.mark.parametrize("model", BOTH)
@pytest.mark.parametrize(("column", "value"), [("spend", None), ("Agent", "?"), ("floor", None)])
def test_a_cell_that_the_model_cannot_take(ctensor, frame, name, model, column, value):
    frame.loc[100, column] = value
    write(frame, name)
    printed = ctensor(f"predict {model.format(name)} -o out.csv", status=1)
    assert f"{name}, row 101: column '{column}' " in printed


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_text_for_a_number_and_a_missing_column(ctensor, frame, name):
    command = f"predict model.pipeline {name} -o out.csv"
    write(frame.drop(columns="age"), name)
    assert f"{name}: has no column 'age'" in ctensor(command, status=1)
    frame = frame.astype({"spend": str if name == "a.parquet" else object})
    frame.loc[100, "spend"] = "lots"
    write(frame, name)
    assert f"{name}, row 101: column 'spend' " in ctensor(command, status=1)


HEADER = "Agent;floor;spend;age\n"


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (
            HEADER + "7;1;1,500;30\n",
            "row 1: column 'spend' is '1,500', a fraction or",
            "--decimal ,",
        ),
        (HEADER + "7;1;1.500;30\n", "--decimal", "--decimal ."),
        (HEADER + "7;1;1.5;30\n;;;\n", "row 2: every field is empty", "--empty-rows skip"),
        (HEADER + "7;1;2,5;30\n7;1;1.500;30\n", "to read thousands, give --decimal ,", None),
        (HEADER + "7;1.5;1;30\n", "'floor' is '1.5', expected an integer", None),
        (HEADER + "7;1;1;30\n7;1;1\n", "row 2: has 3 fields, but the header has 4", None),
        (HEADER + '7;1;1;"30\n7;1;1;30\n', "a quote is never closed", None),
        (HEADER + '7;1;1;30\n"7;1;1;30\n"7;1;1;30\n', "from row 2: a quote", None),
        (HEADER.replace("\n", ";age\n"), "several columns named 'age'", None),
        (HEADER + "Z\udcfcrich;1;1;30\n", "line 2: expected UTF-8", None),
        ("", "it is empty", None),
    ],
)
def test_csv_that_is_ambiguous_or_broken(ctensor, frame, text, message, remedy):
    Path("a.csv").write_bytes(text.encode(errors="surrogateescape"))
    assert message in ctensor("predict model.pipeline a.csv -o out.csv", status=1)
    if remedy:
        row = pd.DataFrame({"id": ["x"], "Agent": "7", "spend": 1.5, "floor": 1, "age": 30})
        check(ctensor, f"model.pipeline a.csv {remedy}", customers()[1].predict_proba(row))


def test_typed_files_that_are_broken(ctensor, frame):
    write(frame.assign(Agent=7), "a.parquet")
    command = "predict model.pipeline a.parquet -o out.csv"
    assert "'Agent' is 7 (int64), expected text" in ctensor(command, status=1)
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes()[:-9])
    assert "a.parquet: " in ctensor(command, status=1)
    write(frame, "a.jsonl")
    Path("a.jsonl").write_bytes(Path("a.jsonl").read_bytes()[:-9])
    assert "a.jsonl, row 120: " in ctensor(command.replace("parquet", "jsonl"), status=1)


def test_kept_columns_in_every_output(ctensor, frame):
    frame["id"] = ["=1+1", "-5", *frame["id"][2:]]
    write(frame, "a.parquet")
    labels = customers()[1].predict(frame).tolist()
    for output in "out.csv", "out.parquet", "out.npy":
        ctensor(f"predict model.pipeline a.parquet --keep id --keep floor -o {output}")
    in_csv = pd.read_csv("out.csv", dtype={"id": str})
    assert list(in_csv) == ["id", "floor", "label", "probabilities_leaves", "probabilities_stays"]
    assert in_csv["id"].tolist() == ["'=1+1", *frame["id"][1:]]
    for read in pd.read_parquet("out.parquet"), np.load("out.npy"):
        assert read["id"].tolist() == frame["id"].tolist()
        assert read["floor"].tolist() == frame["floor"].tolist()
        assert read["label"].tolist() == in_csv["label"].tolist() == labels
    write(frame.assign(id=7), "b.parquet")
    write(customers()[0].assign(spend=9), "a.jsonl")
    ctensor("predict model.pipeline a.jsonl --keep spend -o out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("9,")
    command = "predict model.pipeline b.parquet a.jsonl --keep id -o out.parquet"
    assert "--keep id changes from int64 to string" in ctensor(command, status=1)
    write(frame.assign(label=1), "a.csv")
    command = "predict model.pipeline a.csv --keep label -o out.csv"
    assert "two columns would be named 'label'" in ctensor(command, status=1)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_no_rows(ctensor, frame, name):
    write(frame[:0], name)
    ctensor(f"predict model.pipeline {name} --keep id -o out.parquet")
    assert pd.read_parquet("out.parquet").shape == (0, 4)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_a_column_of_documents(ctensor, monkeypatch, name):
    monkeypatch.setattr(_tables, "BLOCK_BYTES", 40)
    install("text")
    expected = texts()[1].predict_proba(TEXTS)
    write(pd.DataFrame({"body": TEXTS}), name)
    check(ctensor, f"model.pipeline {name}", expected)
    write(pd.DataFrame({"id": range(40), "body": TEXTS}), name)
    assert "--column" in ctensor(f"predict model.pipeline {name} -o x.csv", status=1)
    check(ctensor, f"model.pipeline {name} --keep id", expected)
    check(ctensor, f"model.onnx {name} --features model.features --column Body", expected)


@pytest.mark.parametrize("text", ["cheap pills\nlunch\n", "Mail of May\n\nbody\nlunch\n"])
def test_a_document_or_a_title_is_not_taken_for_the_header(ctensor, text):
    install("text")
    Path("a.csv").write_text(text)
    assert "--column" in ctensor("predict model.pipeline a.csv -o out.csv", status=1)


def test_a_column_of_dicts(ctensor):
    install("records")
    rows, fitted = records()
    Path("a.jsonl").write_text("".join(json.dumps({"n": 1, "x": row}) + "\n" for row in rows))
    pq.write_table(pa.table({"x": pa.array(rows, pa.map_(pa.string(), pa.float64()))}), "a.parquet")
    for name in "a.jsonl", "a.parquet":
        check(ctensor, f"model.pipeline {name} --column x", fitted.predict_proba(rows))


def test_vectors_and_unnamed_columns_for_a_matrix(ctensor):
    case = classifier()
    Path("model.onnx").write_bytes(case.model)
    dense = case.X.toarray()
    sparse = [
        {"type": 0, "size": 40, "indices": np.flatnonzero(row), "values": row[row != 0]}
        for row in dense
    ]
    pq.write_table(pa.table({"spark": sparse, "lists": list(dense)}), "a.parquet")
    write(pd.DataFrame(dense), "a.csv")
    Path("b.csv").write_text("Scores" + "," * 39 + "\n" + Path("a.csv").read_text())
    for inputs in "a.parquet --column spark", "a.parquet --column lists", "a.csv", "b.csv":
        check(ctensor, f"model.onnx {inputs}", case.scores[:, 1:])
    write(pd.DataFrame(dense), "a.csv", header=False)
    assert "expected a header" in ctensor("predict model.onnx a.csv -o x.csv", status=1)
    dense[9, 4] = np.nan
    write(pd.DataFrame(dense), "a.csv")
    printed = ctensor("predict model.onnx a.csv -o x.csv", status=1)
    assert "a.csv, row 10: column '4' is missing" in printed


def test_columns_that_are_read_by_position_must_be_in_order(ctensor):
    sample = pd.DataFrame(np.eye(3) + 1, list("abc"), ["CD3E", "CD4", "CD8A"])
    fitted = make_pipeline(MaxAbsScaler(), LogisticRegression()).fit(sample, [0, 1, 1])
    save(fitted, sample)
    for name, table in ("a", sample), ("b", sample.iloc[:, ::-1]):
        write(table, f"{name}.csv")
        AnnData(table).write_h5ad(f"{name}.h5ad")
    check(ctensor, "model.pipeline a.h5ad", fitted.predict_proba(sample))
    for line, source in [
        ("model.pipeline b.h5ad", "the model"),
        ("model.onnx a.h5ad b.h5ad", "a.h5ad"),
        ("model.onnx a.csv b.csv", "a.csv"),
    ]:
        printed = ctensor(f"predict {line} -o x.csv", status=1)
        assert f"has 'CD8A' where {source} has 'CD3E'" in printed


def test_a_graph_that_takes_the_columns_itself(ctensor):
    frame = customers()[0][["Agent", "spend"]].astype({"spend": "float32"})
    columns = make_column_transformer((OneHotEncoder(), ["Agent"]), (MaxAbsScaler(), ["spend"]))
    fitted = make_pipeline(columns, LogisticRegression()).fit(frame, frame.spend > 900)
    export(fitted, frame[:1])
    text = frame.iloc[:, ::-1].to_csv(index=False, sep=";")
    Path("a.csv").write_bytes(text.replace(";", "; ").encode())
    check(ctensor, "model.onnx a.csv", fitted.predict_proba(frame))
    for column in frame:
        write(frame.assign(**{column: frame[column].where(frame.index != 4)}), "a.csv")
        printed = ctensor("predict model.onnx a.csv -o x.csv", status=1)
        assert f"a.csv, row 5: column '{column}' is missing" in printed


def test_a_graph_that_fills_the_gaps_of_only_some_columns(ctensor):
    frame = customers()[0][["age", "spend"]].astype("float32") / 100
    columns = make_column_transformer((SimpleImputer(), ["age"]), remainder="passthrough")
    fitted = make_pipeline(columns, LogisticRegression()).fit(frame, frame.spend > 9)
    export(fitted, frame[:1])
    write(frame, "a.csv")
    check(ctensor, "model.onnx a.csv", fitted.predict_proba(frame))
    frame.loc[11, "spend"] = None
    write(frame, "a.csv")
    printed = ctensor("predict model.onnx a.csv --select label -o x.csv", status=1)
    assert "a.csv, row 12: column 'spend' is missing" in printed


def test_a_graph_that_takes_text_beside_categories(ctensor):
    frame = pd.DataFrame({"body": ["cheap pills", "null", "lunch"] * 2, "city": [*"aabbba"]})
    words = CountVectorizer(lowercase=False)
    columns = make_column_transformer((words, "body"), (OneHotEncoder(), ["city"]))
    fitted = make_pipeline(columns, LogisticRegression()).fit(frame, [0, 1, 1, 0, 1, 0])
    export(fitted, frame[:1])
    write(frame.assign(city=" " + frame.city), "a.csv")
    check(ctensor, "model.onnx a.csv", fitted.predict_proba(frame))


def test_a_graph_that_takes_the_text_itself(ctensor):
    lines, fitted = [text.replace("\n", " ") for text in TEXTS], texts()[1]
    export(fitted, np.array([["text"]], object))
    Path("a.txt").write_text("\n".join(lines))
    write(pd.DataFrame({"body": lines}), "a.csv")
    for name in "a.txt", "a.csv":
        check(ctensor, f"model.onnx {name}", fitted.predict_proba(lines))


def test_a_cluster_writes_the_same_file(ctensor, frame, capsys):
    names = ["a.csv", "a.parquet", "a.jsonl"]
    for name in names:
        write(frame, name)
    command = f"predict model.pipeline {' '.join(names)} --keep id -o"
    ctensor(f"{command} alone.csv")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, scheduler_kwargs=scheduler, **local) as cluster:
        command += f" cluster.csv --scheduler {cluster.scheduler_address}"
        ctensor(command)
        write(frame.assign(Agent=[*frame.Agent[:-1], "?"]), "a.jsonl")
        assert main(command.split()) == 1
    assert "a.jsonl, row 120: column 'Agent' " in capsys.readouterr().err
    assert Path("cluster.csv").read_bytes() == Path("alone.csv").read_bytes()
    assert pd.read_csv("cluster.csv", dtype=str)["id"].tolist() == frame["id"].tolist() * 3


def test_info_on_a_pipeline(ctensor, frame):
    printed = " ".join(ctensor("info model.pipeline").split())
    for fact in "Agent: text", "['leaves', 'stays']", "label, probabilities":
        assert fact in printed
    command = "predict model.pipeline a.csv --fill 0 -o out.csv"
    assert "has its own features and fill" in ctensor(command, status=1)


def test_a_pipeline_may_have_any_name(ctensor):
    frame, fitted = customers()
    ct.pipeline.from_sklearn(fitted, frame).save("churn.bin")
    frame.to_csv("in.csv")
    ctensor("predict churn.bin in.csv -o out.csv")
    assert pd.read_csv("out.csv").label.tolist() == fitted.predict(frame).tolist()


def test_tables_that_are_not_read_say_what_to_do(ctensor):
    Path("model.pipeline").write_bytes(served_files("table")["model.pipeline"])
    frame, _ = customers()
    frame.to_csv("in.csv.zip")
    frame.to_feather("in.feather")
    frame.to_parquet("in.parquet", partition_cols=["floor"])
    advice = {"csv.zip": "unpack it", "feather": "as Parquet", "parquet": "files in it"}
    for suffix, expected in advice.items():
        assert expected in ctensor(f"predict model.pipeline in.{suffix} -o out.csv", 1)
