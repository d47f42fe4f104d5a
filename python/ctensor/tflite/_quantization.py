"""The real numbers that quantised integers stand for."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor.tflite._levels import Array


class Quantization(NamedTuple):
    """One scale and zero point, or one of each for every slice along `axis`, or none."""

    scales: Array
    zeros: Array
    axis: int

    def range_of(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """The least and greatest real numbers of an integer type with one scale."""
        zero, limits = int(self.zeros[0]) if len(self.zeros) else 0, np.iinfo(dtype)
        scale = float(self.scales[0])
        return (limits.min - zero) * scale, (limits.max - zero) * scale


def dequantized(tensor: Tensor | SparseTensor, quantization: Quantization) -> Tensor | SparseTensor:
    """Apply `scale * (q - zero_point)`."""
    scales, zeros, axis = quantization
    if len(scales) == 0:
        return tensor
    # Converters have left the weights' axis on their 1-D biases.
    axis = axis if len(scales) > 1 and tensor.ndim > 1 else 0
    if len(scales) > 1 and (axis < 0 or tensor.shape[axis : axis + 1] != (len(scales),)):
        raise ValueError(f"it has {len(scales)} scales for axis {axis} of shape {tensor.shape}")
    if len(zeros) not in (0, 1, len(scales)):
        raise ValueError(f"it has {len(scales)} scales but {len(zeros)} zero points")

    if isinstance(tensor, Tensor):
        slices = tensor.numpy().reshape(math.prod(tensor.shape[:axis]), len(scales), -1)
        steps = slices - zeros[:, None] if len(zeros) else slices
        return Tensor(steps.astype(np.float32) * scales[:, None], tensor.shape, name=tensor.name)
    if zeros.any():
        raise ValueError("it is sparse with a zero point other than 0, so its gaps are not zeros")
    if len(scales) > 1:
        scales = scales[_coordinates_along(tensor, axis)]
    return tensor._with_values(tensor.values.astype(np.float32) * scales)


def _coordinates_along(tensor: SparseTensor, axis: int) -> Array:
    """Each stored value's index along `axis`, in a shape that broadcasts against the values."""
    if tensor.format == "coo":
        return tensor._coords()[axis]
    coordinates = tensor.indices["inner_indices"].astype(np.int64)
    if axis == (tensor.format == "csc"):
        counts = np.diff(tensor.indices["outer_indices"])
        coordinates = np.repeat(np.arange(len(counts)), counts)
    if tensor.block_shape is None:
        return coordinates
    side = tensor.block_shape[axis]
    return np.expand_dims(coordinates[:, None] * side + np.arange(side), 2 - axis)
