"""Products with a dense torch tensor, which give a torch tensor and carry its gradient."""

from typing import Any

from ctensor._ctensor import Plan, SparseTensor
from ctensor._extras import require

torch = require("torch", "torch")


class _Product(torch.autograd.Function):  # type: ignore[misc, name-defined]
    """A linear map of `dense`, so every derivative is another such product."""

    @staticmethod
    def forward(matrix: SparseTensor | Plan, dense: Any, dense_on_left: bool) -> Any:
        array = dense.numpy(force=True)
        return torch.from_numpy(array @ matrix if dense_on_left else matrix @ array)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.matrix, dense, context.dense_on_left = inputs
        context.is_real = not dense.is_complex()

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[None, Any, None]:
        back = _Product.apply(context.matrix.T, gradient.conj(), context.dense_on_left).conj()
        return None, back.real if context.is_real else back, None

    @staticmethod
    def jvp(context: Any, _matrix: None, tangent: Any, _side: None) -> Any:
        return _Product.apply(context.matrix, tangent, context.dense_on_left)

    @staticmethod
    def vmap(
        _info: Any, axes: Any, matrix: SparseTensor | Plan, dense: Any, dense_on_left: bool
    ) -> tuple[Any, int]:
        stack = dense.movedim(axes[1], 0)
        if stack.ndim == 2 and not dense_on_left:  # vectors, which become the columns of a matrix
            return _Product.apply(matrix, stack.T, False), 1
        return _Product.apply(matrix, stack, dense_on_left), 0


def matmul_torch(matrix: SparseTensor | Plan, dense: Any, dense_on_left: bool) -> Any:
    """Return `matrix @ dense`, or `dense @ matrix`, in the dtype that an ndarray would give."""
    if not dense.is_cpu:
        raise TypeError(f"the torch tensor must be on the CPU, not on {dense.device}")
    if dense.dtype == torch.bfloat16:  # which numpy lacks
        dense = dense.float()
    if isinstance(matrix, SparseTensor) and matrix.ndim == 1:
        if dense_on_left:
            return _Product.apply(matrix[:, None], dense, True).squeeze(-1)
        return _Product.apply(matrix[None], dense, False).squeeze(-min(dense.ndim, 2))
    return _Product.apply(matrix, dense, dense_on_left)
