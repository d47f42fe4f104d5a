"""scipy's own CSR and CSC types on ctensor's kernels. No other file knows scipy's private names.

A few methods of the class behind those types are replaced. A replacement borrows the matrix's
arrays for that one call, so there is nothing to go stale, to be pickled or to keep them alive.
"""

import operator
import os
import threading
from collections.abc import Callable
from functools import cache, partial, reduce, wraps
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, _borrow_unchecked, _regroup
from ctensor._extras import require
from ctensor._interop.sharing import arrays_of, compressed

_BY_COLUMNS = {"csr": False, "csc": True}  # BSR has the same base class, and stays scipy's
_SUMS = {"_plus_": operator.add, "_minus_": operator.sub}
_KEPT_BY_BOTH = frozenset(map(np.dtype, ("f4", "f8", "c8", "c16", "i4", "i8")))  # in a product

# ---- Between scipy's matrices and ours ----


def _sides(matrix: Any) -> Any:
    """The shape, in which a vector is one row."""
    return (1, *matrix._shape)[-2:]


def _borrow(matrix: Any, values: Any) -> SparseTensor:
    if values.dtype.kind == "b":  # scipy counts a True that is stored twice as 2
        values = values.view(np.uint8)
    by_columns = _BY_COLUMNS[matrix._format]
    return _borrow_unchecked(by_columns, values, matrix.indices, matrix.indptr, _sides(matrix))


def _check(*operands: Any) -> None:
    """Raise ValueError for indices that would lead scipy's loops out of its arrays."""
    for matrix in operands:
        if type(matrix) is np.ndarray and matrix.dtype == object:  # the blocks of a stack
            _check(*matrix.flat)
        if getattr(matrix, "_format", None) not in _BY_COLUMNS or not hasattr(matrix, "_shape"):
            continue
        stand_in = matrix.indices[: len(matrix.data)]  # for values of a dtype that ctensor may lack
        try:
            _borrow(matrix, stand_in)._check()
        except ValueError:
            _name_damage(matrix, stand_in[: matrix.indptr[-1] if len(matrix.indptr) else 0])


def _name_damage(matrix: Any, indices: Any) -> None:
    try:
        compressed(matrix._format, indices, indices, matrix.indptr, _sides(matrix), None)
    except ValueError as error:
        raise ValueError(f"this {type(matrix).__name__} is damaged: {error}") from None


def _assemble(kind: Any, arrays: Any, shape: tuple[int, ...], dtype: Any, *sources: Any) -> Any:
    """A matrix of scipy's class `kind`. As in scipy, a source with wide indices passes them on."""
    values, *indices = arrays
    if any(8 in (source.indices.itemsize, source.indptr.itemsize) for source in sources):
        indices = [array.astype(np.int64, copy=False) for array in indices]
    return kind((values.astype(dtype, copy=False), *indices), shape=shape)


def _hand_over(result: SparseTensor, dtype: Any, *sources: Any) -> Any:
    """`result` in the class of the first source, over writable arrays that no source has."""
    result = result.asformat(sources[0]._format)
    if not result.nnz or any(np.may_share_memory(result.values, s.data) for s in sources):
        result = result.copy()  # indices are shared only along with the values
    result._expose()
    return _assemble(type(sources[0]), arrays_of(result), result.shape, dtype, *sources)


@cache
def _result_type(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    from scipy.sparse._sputils import upcast_char

    dtype: np.dtype[Any] = np.dtype(upcast_char(a.char, b.char))
    return dtype


# ---- The replacements ----
#
# Each returns None to leave the case to scipy, or raises to have the operands checked first.


class _NotOurs(TypeError):
    """For a case that ctensor cannot match exactly."""


def _product(tensor: SparseTensor, dtype: np.dtype[Any], dense: Any) -> Any:
    """`tensor @ dense` in scipy's dtype, where scipy's matrix has `dtype`."""
    dtype = _result_type(dtype, dense.dtype)
    # Our sums of narrow integers are wider than scipy's. Cut down, they wrap in the same way.
    return (tensor @ dense.astype(dtype, copy=False)).astype(dtype, copy=False)


def _times_dense(matrix: Any, dense: Any) -> Any:
    if type(dense) is not np.ndarray:
        raise _NotOurs
    values, shape, dtype = matrix.data, matrix._shape, dense.dtype
    if values.dtype == dtype and dtype in _KEPT_BY_BOTH and len(shape) == 2:
        by_columns = _BY_COLUMNS[matrix._format]  # written out: a small product feels every call
        return _borrow_unchecked(by_columns, values, matrix.indices, matrix.indptr, shape) @ dense
    product = _product(_borrow(matrix, values), values.dtype, dense)
    return product if len(shape) == 2 else product[0]


def _is_plain_product(matrix: Any, dense: Any) -> bool:
    """Whether scipy's steps before a product, which outlast a small one, can be skipped."""
    return (
        type(dense) is np.ndarray
        and 0 < dense.ndim < 3
        and type(matrix) in _switch.scipys_classes  # a subclass may have changed those steps
        and len(matrix._shape) == 2
    )


def _matmul(matrix: Any, dense: Any) -> Any:
    return _times_dense(matrix, dense) if _is_plain_product(matrix, dense) else None


def _rmatmul(matrix: Any, dense: Any) -> Any:
    if not _is_plain_product(matrix, dense):
        return None
    return _product(_borrow(matrix, matrix.data).T, matrix.data.dtype, dense.T).T


def _times_sparse(matrix: Any, other: Any) -> Any:
    dtype = _result_type(matrix.data.dtype, other.dtype)
    sums = np.dtype(np.float32) if dtype.kind == "b" else dtype  # counts never wrap round to False
    if sums.itemsize < 4 or matrix.ndim != 2 or other.ndim != 2:
        raise _NotOurs
    other = other.asformat(matrix._format)
    left, right = (_borrow(x, x.data.astype(sums, copy=False)) for x in (matrix, other))
    product = left @ right
    return _hand_over(product, dtype, matrix, other) if product.nnz else None


def _combine(matrix: Any, other: Any, op: str) -> Any:
    if op not in _SUMS or matrix.ndim != 2 or other.shape != matrix.shape:
        raise _NotOurs
    if matrix.dtype != other.dtype or matrix.dtype.kind not in "fi":  # the rest gain nothing
        raise _NotOurs
    other = other.asformat(matrix._format)
    with np.errstate(all="ignore"):  # scipy's loop is silent on overflow
        total = _SUMS[op](_borrow(matrix, matrix.data), _borrow(other, other.data))
    return _hand_over(total, matrix.dtype, matrix, other)


def _convert(format: str, matrix: Any, copy: bool = False) -> Any:
    if matrix.ndim != 2:
        return None
    kind, arrays = getattr(matrix, f"_{format}_container"), _regroup(_borrow(matrix, matrix.data))
    result = _assemble(kind, arrays, matrix.shape, matrix.dtype.char, matrix)
    result.has_sorted_indices = True
    return result


def _pick_lines(matrix: Any, ids: Any) -> Any:
    if matrix.ndim != 2:
        raise _NotOurs
    tensor, ids = _borrow(matrix, matrix.data), np.ravel(ids)
    picked = tensor[ids] if tensor.format == "csr" else tensor[:, ids]
    return _hand_over(picked, matrix.dtype, matrix) if picked.nnz else None


def _reduce_lines(matrix: Any, ufunc: Any, data: Any = None) -> Any:
    if ufunc is not np.add or data is not None or matrix.dtype.kind != "f":
        return None  # numpy's loop, which checks its indices
    tensor = _borrow(matrix, matrix.data)
    return slice(None), tensor.sum(int(tensor.format == "csr"))


def _only_check(*operands: Any, **options: Any) -> None:
    """For a method that stays scipy's, passes over all entries, and trusts their indices."""
    _check(*operands)


def _check_unless(flag: str, matrix: Any) -> None:
    """The same for one that does nothing where scipy has set `flag`."""
    if not getattr(matrix, flag, False):
        _check(matrix)


# For each class or module of scipy.sparse, the functions to replace.
_REPLACEMENTS: dict[str, dict[str, Callable[..., Any]]] = {
    "_compressed._cs_matrix": {
        "__matmul__": _matmul,
        "_rmatmul_dispatch": _rmatmul,
        "_binopt": _combine,
        "_matmul_vector": _times_dense,
        "_matmul_multivector": _times_dense,
        "_matmul_sparse": _times_sparse,
        "_major_index_fancy": _pick_lines,
        "_minor_reduce": _reduce_lines,
        "sort_indices": partial(_check_unless, "_has_sorted_indices"),
        "sum_duplicates": partial(_check_unless, "_has_canonical_format"),
        **dict.fromkeys(("toarray", "tocoo", "diagonal", "eliminate_zeros"), _only_check),
        **dict.fromkeys(("_add_dense", "_minor_index_fancy"), _only_check),
    },
    "_csr._csr_base": {"tocsc": partial(_convert, "csc"), "tobsr": _only_check},
    "_csc._csc_base": {"tocsr": partial(_convert, "csr"), "nonzero": _only_check},
    "_construct": {"_stack_along_minor_axis": _only_check},
}

# Those that their class may inherit.
_INHERITED = ("__matmul__", "_rmatmul_dispatch")

# What else the replacements use.
_PRIVATE = ("_format", "_shape", "_csr_container", "_csc_container")


def _with_fallback(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(theirs)
    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            if (result := ours(*args, **kwargs)) is not None:
                return result
        except (TypeError, ValueError, LookupError, OverflowError, MemoryError):
            _check(*args)  # anything but damage is scipy's to compute or refuse
        return theirs(*args, **kwargs)

    return method


# ---- Guards for scipy's C loops that visit only some lines ----
#
# These compare indices but follow only indptr. Checking the whole matrix could cost a million times
# as much as such a call, so a guard checks the lines that the arguments name.


def _check_lines(count: int, indptr: Any, entries: int, lines: Any) -> None:
    if len(indptr) <= count:
        is_sound = False
    elif type(lines) is slice and lines.stop == lines.start + 1:  # an element feels each numpy call
        is_sound = 0 <= indptr[lines.start] <= indptr[lines.stop] <= entries
    else:
        starts, ends = indptr[:count][lines], indptr[1 : count + 1][lines]
        is_sound = not np.count_nonzero((starts < 0) | (starts > ends) | (ends > entries))
    if not is_sound:
        raise ValueError(f"this matrix is damaged: indptr does not fit its {entries} entries")


def _guard_all(count: int, indptr: Any, indices: Any) -> None:
    _check_lines(count, indptr, len(indices), slice(0, count))


def _guard_run(count: int, _: int, indptr: Any, indices: Any, data: Any, *run: int) -> None:
    _check_lines(count, indptr, min(len(indices), len(data)), slice(run[0], run[1]))


def _guard_steps(start: int, stop: int, step: int, indptr: Any, *arrays: Any) -> None:
    lines = np.arange(start, stop, step)
    _check_lines(lines.max(initial=-1) + 1, indptr, min(map(len, arrays[:2])), lines)


def _guard_samples(count: int, _: int, indptr: Any, *arrays: Any) -> None:
    *stored, samples, lines, _columns, _results = arrays
    reads_all = len(indptr) > count and samples > indptr[count] // 10  # to see if it is canonical
    _check_lines(count, indptr, min(map(len, stored)), slice(0, count) if reads_all else lines)


_GUARDS: dict[str, Callable[..., None]] = {
    "csr_has_canonical_format": _guard_all,
    "csr_has_sorted_indices": _guard_all,
    "csr_row_slice": _guard_steps,
    "csr_sample_offsets": _guard_samples,
    "csr_sample_values": _guard_samples,
    "get_csr_submatrix": _guard_run,
}

# The module of those loops, and the ones that may import them by name.
_LOOP_MODULES = ("_sparsetools", "_compressed", "_csr")


def _with_guard(guard: Callable[..., None], loop: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any) -> Any:
        guard(*args)
        return loop(*args)

    return guarded


# ---- The switch ----


def _find_replacements(sp: Any) -> dict[tuple[type, str], Callable[..., Any]]:
    """The new methods, by class and name. Raises if anything that they lean on is gone."""
    sample, methods = sp.csr_array((1, 1)), {}
    missing = [name for name in _PRIVATE if not hasattr(sample, name)]
    if not hasattr(getattr(sp, "_sputils", None), "upcast_char"):
        missing.append("upcast_char")
    for path, replacements in _REPLACEMENTS.items():
        owner = reduce(lambda outer, name: getattr(outer, name, object), path.split("."), sp)
        for name, ours in replacements.items():
            if name in vars(owner) or (name in _INHERITED and hasattr(owner, name)):
                methods[owner, name] = _with_fallback(ours, getattr(owner, name))
            else:
                missing.append(f"{path}.{name}")
    loops, *importers = (getattr(sp, name, object) for name in _LOOP_MODULES)
    missing += [name for name in _GUARDS if not hasattr(loops, name)]
    for owner in loops, *importers:
        for name in _GUARDS.keys() & vars(owner).keys():
            methods[owner, name] = _with_guard(_GUARDS[name], getattr(owner, name))
    if missing:
        raise ImportError(
            f"accelerate() does not work with scipy {require('scipy', 'scipy').__version__}, which "
            f"lacks {', '.join(missing)}; ctensor.sparse(S) @ x is as fast, and needs none of them"
        )
    return methods


class _Switch:
    """The calls of `accelerate` that still count, of which the last decides."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.requests: list[Acceleration] = []
        self.originals: dict[tuple[type, str], Any] = {}  # None for one that was inherited
        self.scipys_classes: tuple[type, ...] = ()

    def settle(self, requests: "list[Acceleration]") -> None:
        if not (requests and requests[-1]._enabled):
            self.turn_off()
        elif not self.originals:
            self.turn_on()
        self.requests = requests

    def turn_on(self) -> None:
        sp = require("scipy.sparse", "scipy")
        self.scipys_classes = sp.csr_array, sp.csc_array, sp.csr_matrix, sp.csc_matrix
        for (owner, name), method in _find_replacements(sp).items():
            self.originals[owner, name] = vars(owner).get(name)
            setattr(owner, name, method)

    def turn_off(self) -> None:
        while self.originals:
            (owner, name), theirs = self.originals.popitem()
            if theirs:
                setattr(owner, name, theirs)
            else:
                delattr(owner, name)


_switch = _Switch()

if hasattr(os, "register_at_fork"):  # so that no child starts with half the methods replaced
    os.register_at_fork(
        before=_switch.lock.acquire,
        after_in_parent=_switch.lock.release,
        after_in_child=_switch.lock.release,
    )


class Acceleration:
    """What `accelerate` returns. As a context manager, it takes that call back at the end."""

    def __init__(self, enabled: bool) -> None:
        self._enabled, self._thread, self._in_block = enabled, threading.get_ident(), False

    def __repr__(self) -> str:
        return f"<ctensor.accelerate({self._enabled})>"

    def _is_plain_call(self) -> bool:
        """Whether this is a plain call of the present thread, which opened no block."""
        return not self._in_block and self._thread == threading.get_ident()

    def __enter__(self) -> None:
        with _switch.lock:
            self._in_block = True
            if self not in _switch.requests:
                _switch.settle([*_switch.requests, self])

    def __exit__(self, *exception: object) -> None:
        with _switch.lock:
            requests = _switch.requests
            if self in requests:  # plain calls inside the block end with it
                at = requests.index(self)
                later = [request for request in requests[at + 1 :] if not request._is_plain_call()]
                _switch.settle(requests[:at] + later)


def accelerate(enabled: bool = True) -> Acceleration:
    """Run scipy's CSR and CSC arrays and matrices on ctensor's kernels, in the whole process.

    Results keep scipy's class, dtype and shape, and differ only by rounding. A damaged index raises
    ValueError. `accelerate(False)` turns it off, and `with accelerate():` lasts for the block.
    Raises ImportError for a scipy that lacks the private methods which this replaces.
    """
    if not isinstance(enabled, bool | np.bool_):
        raise TypeError(f"enabled must be True or False, not {type(enabled).__name__}")
    request = Acceleration(bool(enabled))
    with _switch.lock:
        # Of two plain calls in a row, the first can never count again.
        own = [earlier for earlier in _switch.requests if earlier._thread == request._thread][-2:]
        spent = own[0] if len(own) == 2 and not any(earlier._in_block for earlier in own) else None
        _switch.settle([*(kept for kept in _switch.requests if kept is not spent), request])
    return request
