"""On a real cluster: two worker processes that talk over loopback."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from distributed.protocol import deserialize, serialize

import ctensor as ct
from ctensor import _serving
from ctensor._cli import _inputs, main
from served import classifier

COPIES = 8


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_inputs, "PART_BYTES", 15_000)
    Path("model.onnx").write_bytes(classifier().model)
    X = ct.vstack([classifier().X] * COPIES)
    ct.io.write_svmlight("rows.svm", X, np.zeros(X.shape[0]), header=False)
    return X


class Killer(SchedulerPlugin):
    """Kills the worker that finishes the third task, while it holds results and has more to do."""

    def __init__(self, pids):
        self.pids, self.finished, self.killed = pids, 0, None

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if (start, finish) == ("processing", "memory") and "model" not in str(key):
            self.finished += 1
            if self.finished == 3:
                psutil.Process(self.pids[worker]).kill()
                self.killed = worker


@contextmanager
def losing_a_worker(cluster, client):
    cluster.scheduler.add_plugin(killer := Killer(client.run(os.getpid)), name="killer")
    yield
    cluster.scheduler.remove_plugin("killer")
    assert killer.killed
    assert killer.killed not in client.nthreads()


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_a_chunk_is_sent_without_a_copy(format):
    A = ct.random((1000, 1000), 0.1, format=format, seed=0)
    header, frames = serialize(A)
    assert len(frames[0]) < 1000
    for array in A.values, *A.indices.values():
        assert any(np.shares_memory(array, np.frombuffer(frame, "u1")) for frame in frames[1:])
    received = [bytearray(frame) for frame in frames]
    B = deserialize(header, received)
    assert A == B
    indices = B.to_scipy(copy=False).coords if format == "coo" else B.indices.values()
    for array in B.values, *indices:
        assert any(np.shares_memory(array, np.frombuffer(frame, "u1")) for frame in received[1:])


def test_workers_compute_on_chunks_without_importing_anything_else(client):
    dense = classifier().X.toarray()
    X = ct.dask.from_sparse(dense, 70)[::2].rechunk((45, 30))
    assert X.compute() == ct.sparse(dense[::2])
    np.testing.assert_allclose(X.sum(axis=0).compute(), dense[::2].sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose((X @ dense[0]).compute(), dense[::2] @ dense[0], rtol=1e-5)


def test_each_worker_opens_the_model_once_and_uses_one_thread_a_task(client, case):
    def state():
        return _serving._open.cache_info().misses, ct.get_num_threads()

    client.run(lambda: ct.set_num_threads(4) or _serving._open.cache_clear())
    labels, _ = ct.dask.predict("model.onnx", ct.dask.from_sparse(case, 100))
    for _ in range(2):
        assert labels.compute().tolist() == classifier().labels * COPIES
    assert list(client.run(state).values()) == [(1, 1), (1, 1)]


def test_arrays_survive_the_death_of_a_worker(cluster, client, case):
    alone = ct.onnx.InferenceSession("model.onnx").run(None, {"X": case})
    X = ct.dask.read("rows.svm", n_features=40, zero_based=False, chunk_bytes=15_000)
    with losing_a_worker(cluster, client):
        labels, scores = client.compute(ct.dask.predict(classifier().model, X), sync=True)
    assert labels.tolist() == alone[0].tolist()
    assert scores.tolist() == [list(row.values()) for row in alone[1]]


def test_the_command_survives_the_death_of_a_worker(cluster, client, case):
    ct.save("rows.npz", case)
    command = ["predict", "model.onnx", "rows.svm", "rows.npz", "--one-based", "-o"]
    assert main([*command, "alone.csv"]) == 0
    with losing_a_worker(cluster, client):
        assert main([*command, "cluster.csv", "--scheduler", cluster.scheduler_address]) == 0
    assert Path("cluster.csv").read_text().count("\n") == 1 + 2 * case.shape[0]
    assert Path("cluster.csv").read_bytes() == Path("alone.csv").read_bytes()


def test_an_error_on_a_worker_is_one_line_here(cluster, case, capsys):
    with open("rows.svm", "a") as file:
        file.write("1 0:x\n")
    address = cluster.scheduler_address
    assert main(["predict", "model.onnx", "rows.svm", "-o", "out.npy", "--scheduler", address]) == 1
    assert capsys.readouterr().err.splitlines() == [
        f"ctensor: error: {Path.cwd()}/rows.svm, line 4801: "
        "expected id:value, with a number that fits float32, found '0:x'"
    ]
    assert not Path("out.npy").exists()


@pytest.mark.posix
def test_a_pipe_is_not_handed_to_workers(cluster, case, capsys):
    os.mkfifo("pipe")
    address = cluster.scheduler_address
    assert main(["predict", "model.onnx", "pipe", "-o", "out.csv", "--scheduler", address]) == 1
    assert "pipe: a cluster can only read regular files" in capsys.readouterr().err
