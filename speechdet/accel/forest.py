"""Extremely randomised trees (Geurts et al., 2006), kept as tensors so that nothing is pickled."""

import numba
import numpy as np
import torch
from torch import Tensor, nn

from framescore.threads import cores

_LEAVES, _LEAF_WINDOWS = 512, 10
_SUREST = 0.99


class Forest(nn.Module):
    """Each buffer is ``(trees, nodes)``. A leaf has no children, and its value is a probability."""

    children_of: Tensor
    columns: Tensor
    values: Tensor

    def __init__(self, trees: int) -> None:
        super().__init__()
        shape = (trees, 2 * _LEAVES - 1)
        self.register_buffer("children_of", torch.zeros(*shape, 2, dtype=torch.int32))
        self.register_buffer("columns", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("values", torch.full(shape, 0.5))  # elsewhere, the threshold

    def fit(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> None:
        """Grow the trees on float32 ``(rows, columns)`` and labels of 0 or 1."""
        from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and scoring needs none

        grown = ExtraTreesRegressor(
            len(self.values),
            max_features="sqrt",
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=_LEAF_WINDOWS,
            random_state=seed,
            n_jobs=cores(),
        ).fit(rows, labels)
        for number, tree in enumerate(each.tree_ for each in grown.estimators_):
            children = np.stack([tree.children_left, tree.children_right], axis=1)
            values = np.where(tree.children_left < 0, tree.value.ravel(), tree.threshold)
            parts = (
                (self.children_of, children),
                (self.columns, tree.feature),
                (self.values, values),
            )
            for buffer, array in parts:
                buffer[number, : tree.node_count].copy_(torch.tensor(array))

    def forward(self, rows: np.ndarray) -> Tensor:
        """Logits ``(rows,)``."""
        nodes = (each.cpu().numpy() for each in (self.children_of, self.columns, self.values))
        return torch.from_numpy(_mean_leaf(rows, *nodes)).logit(1 - _SUREST).to(self.values)


@numba.njit(cache=True, nogil=True, boundscheck=True)  # the indices come from a file
def _mean_leaf(
    rows: np.ndarray, children: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    means = np.zeros(len(rows))
    for tree in range(len(values)):
        for row in range(len(rows)):
            node = 0
            while children[tree, node, 0] > node:
                side = int(rows[row, columns[tree, node]] > values[tree, node])
                node = max(node + 1, children[tree, node, side])
            means[row] += values[tree, node] / len(values)
    return means
