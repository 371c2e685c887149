"""Kernels in eight bits, with one scale for each output."""

import numpy as np

from tfbert._families.weights import Arrays, WeightRow

LARGEST = 127


def quantize(
    kernel: np.ndarray, input_axis: int, largest: int = LARGEST
) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers of up to `largest` in size, and the scales that restore the kernel."""
    peaks = np.abs(kernel).max(axis=input_axis, keepdims=True)
    scales = np.where(peaks > 0, peaks / np.float32(largest), np.float32(1))
    return np.rint(kernel / scales).astype(np.int8), scales.ravel()


def is_quantized(name: str) -> bool:
    """Only the blocks' kernels take enough time to be worth it."""
    return name.startswith("block_") and name.endswith(".kernel")


def quantize_kernels(rows: list[WeightRow], arrays: Arrays) -> None:
    """Replace the blocks' kernels among our arrays, and add their scales."""
    for row in rows:
        if is_quantized(row.ours):
            kernel, scales = quantize(arrays[row.ours], input_axis=0 if row.transpose else 1)
            arrays[row.ours] = kernel
            arrays[row.ours.removesuffix("kernel") + "scales"] = scales
