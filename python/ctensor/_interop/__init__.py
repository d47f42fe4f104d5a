"""Exchange with other libraries' tensors."""

import sys
from typing import Any

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor


def sparse(
    obj: Any, format: str | None = None, *, dtype: Any = None, copy: bool | None = None
) -> SparseTensor:
    """Return `obj`, a scipy sparse array or anything dense, as a SparseTensor."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    if isinstance(obj, SparseTensor):
        tensor = obj.copy() if copy else obj
    elif scipy_sparse and scipy_sparse.issparse(obj):
        from ctensor._interop.scipy import from_scipy

        tensor = from_scipy(obj, copy)
    else:
        tensor = _ctensor._from_dense(obj)
    return tensor.astype(dtype, copy=False).asformat(format)
