"""This machine's limits, with as many cores as the process has."""

import numpy as np
import torch

from benchmarks.timing import Work, best_seconds

_SIDE, _COPIED_BYTES = 1536, 2**28


def matrix_rate(dtype: torch.dtype) -> float:
    """Operations a second in a large matrix product, by the quicker of NumPy and torch."""
    matrix = torch.rand(_SIDE, _SIDE, dtype=dtype)
    array = matrix.numpy()
    runs = (lambda: matrix @ matrix, lambda: np.matmul(array, array))
    return 2 * _SIDE**3 / min(best_seconds({"": run}, 5)[""] for run in runs)


def bandwidth() -> float:
    """Bytes read and written a second, in a copy that no cache holds."""
    source, target = torch.ones(2, _COPIED_BYTES // 4)
    return 2 * _COPIED_BYTES / best_seconds({"": lambda: target.copy_(source)})[""]


def floor_seconds(work: Work) -> float:
    """Operations over the matrix rate, or bytes over the bandwidth, whichever is longer."""
    dtype = torch.float64 if work.double else torch.float32
    return max(
        work.operations and work.operations / matrix_rate(dtype),
        work.bytes and work.bytes / bandwidth(),
    )


if __name__ == "__main__":
    single, double = (matrix_rate(dtype) / 1e9 for dtype in (torch.float32, torch.float64))
    print(f"{single:.0f} GFLOP/s in float32, {double:.0f} in float64; {bandwidth() / 1e9:.0f} GB/s")
