"""Products with dense torch tensors, and their gradients."""

import numpy as np
import pytest
import torch
from scipy.sparse import csgraph

import ctensor as ct
from matrices import FORMATS, dense_matrix, in_format

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::DeprecationWarning", "ignore:Sparse .* tensor support is in beta"
)
DENSE = dense_matrix(np.random.default_rng(0), (4, 6), "float64")


@pytest.fixture(autouse=True)
def _one_torch_thread():
    """Its threads spin, which makes tiny calls slow on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def check(tensor, dense, shape, on_left=False, dtype=torch.float64):
    def product(matrix, x):
        return x @ matrix if on_left else matrix @ x

    torch.manual_seed(0)
    x, reference = torch.randn(shape, dtype=dtype, requires_grad=True), torch.from_numpy(dense)
    common = torch.promote_types(dtype, reference.dtype)
    torch.testing.assert_close(product(tensor, x), product(reference.to(common), x.to(common)))
    assert torch.autograd.gradcheck(lambda x: product(tensor, x), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: product(tensor, x) ** 2, x, fast_mode=True)


@pytest.mark.parametrize("format", [*FORMATS, "plan"])
def test_gradients(format):
    tensor = ct.sparse(DENSE).optimize() if format == "plan" else in_format(DENSE, format)
    for shape in (6,), (6, 2), (2, 6, 1):
        check(tensor, DENSE, shape)
    for shape in (4,), (2, 4), (2, 1, 4):
        check(tensor, DENSE, shape, on_left=True)


def test_a_sparse_vector():
    for shape, on_left in ((6,), False), ((6,), True), ((6, 2), False), ((2, 6), True):
        check(ct.sparse(DENSE[0]), DENSE[0], shape, on_left)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_complex_numbers(dtype):
    dense = DENSE + 1j * DENSE[::-1]
    check(ct.sparse(dense), dense, (6, 2), dtype=dtype)
    check(ct.sparse(DENSE), DENSE, (2, 4), True, torch.complex128)


def test_function_transforms():
    tensor, reference = ct.sparse(DENSE), torch.from_numpy(DENSE)
    x = torch.arange(6.0, dtype=torch.float64)
    for jacobian in torch.func.jacrev, torch.func.jacfwd:
        torch.testing.assert_close(jacobian(lambda x: tensor @ x)(x), reference)
        torch.testing.assert_close(jacobian(lambda x: x @ tensor.T)(x), reference)
    stack = torch.rand(6, 3, 2, dtype=torch.float64)
    torch.testing.assert_close(*(torch.vmap(m.__matmul__, 1)(stack) for m in (tensor, reference)))


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [("float32", "float32", "float32"), ("float64", "float32", "float64"),
     ("bool", "float32", "float32"), ("float32", "bfloat16", "float32")],
)  # fmt: skip
def test_dtypes(ours, theirs, result):
    x = torch.ones(3, 2, dtype=getattr(torch, theirs), requires_grad=True)
    y = ct.eye_array(3, dtype=ours) @ x
    y.relu_().sum().backward()
    assert (y.dtype, x.grad.dtype) == (getattr(torch, result), x.dtype)
    assert x.grad.tolist() == x.tolist()


def test_without_a_gradient_and_with_bad_operands():
    tensor = ct.sparse(DENSE)
    with torch.no_grad():
        assert not (tensor @ torch.nn.Parameter(torch.ones(6))).requires_grad
    with pytest.raises(ValueError, match=r"\(4, 6\) and \(5,\)"):
        tensor @ torch.ones(5)
    with pytest.raises(TypeError, match="CPU"):
        tensor @ torch.ones(6, device="meta")


def test_a_graph_network_learns_cora_as_it_does_on_torchs_own_product(shared):
    """The file has no topics, so a paper's class is the nearest of seven much cited ones."""
    links = ct.load(shared / "data/bench/cora.npz").astype("float32").with_diagonal(1)
    degrees = links.sum(1)
    hops = csgraph.shortest_path(links.to_scipy(), indices=np.argsort(-degrees, kind="stable")[:7])
    classes, known = torch.from_numpy(hops.argmin(0)), torch.arange(len(links)) % 2 == 0
    smoothing = links * degrees**-0.5 * degrees[:, None] ** -0.5

    def train(matrix):
        torch.manual_seed(0)
        first, second = (torch.randn(size).mul(0.1) for size in [(len(links), 16), (16, 7)])
        for _ in range(40):
            weights = first.requires_grad_(), second.requires_grad_()
            scores = matrix @ ((matrix @ first).relu() @ second)
            loss = torch.nn.functional.cross_entropy(scores[known], classes[known])
            steps = torch.autograd.grad(loss, weights)
            first, second = (first - 300 * steps[0]).detach(), (second - steps[1]).detach()
        return scores.detach()

    expected = train(smoothing.to_torch())
    for matrix in smoothing, smoothing.optimize():
        scores = train(matrix)
        torch.testing.assert_close(scores, expected, rtol=0.01, atol=0.01)
        assert (scores.argmax(1) == classes)[~known].float().mean() > 0.8
