"""Extremely randomised trees (Geurts et al., 2006), kept as tensors so that nothing is pickled."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from framescore.errors import InputError
from framescore.kernels import kernel
from framescore.predictors.stored import Calibrated
from framescore.threads import cores

_LEAST_TREES, _MOST_TREES = 5, 2000
_LEAVES = 512
_ROWS_IN_CACHE, _ROWS_IN_STEP = 256, 8


class Forest(Calibrated):
    """Regression trees on the CPU, and their ``share`` in a blend with another model.

    Each array is ``(trees, nodes)``, and a leaf has no children.
    """

    chosen = ("children_of", "columns", "values", "share")

    def __init__(self, trees: int, share: float = 0.5) -> None:
        super().__init__()
        if not _LEAST_TREES <= trees <= _MOST_TREES:
            raise InputError(f"`trees` is {trees}, expected 0, or {_LEAST_TREES} to {_MOST_TREES}.")
        shape = (trees, 2 * _LEAVES - 1)
        self.children_of = torch.zeros(*shape, 2, dtype=torch.int32)
        self.columns = torch.zeros(shape, dtype=torch.int32)
        self.values = torch.zeros(shape)  # a leaf's, or else the threshold
        self.share = share

    def __len__(self) -> int:
        return len(self.values)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        vars(self).pop("_walkable", None)

    @cached_property
    def _walkable(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The arrays, with each leaf as its own child, and the width of row that they need.

        They come from a file, so every index is brought within bounds, and no path goes back.
        """
        children, columns, values = (
            each.numpy() for each in (self.children_of, self.columns, self.values)
        )
        if not (values.shape == columns.shape == children.shape[:2] and children.shape[2:] == (2,)):
            raise InputError("The checkpoint's trees are damaged. Fit the model again.")
        nodes = np.arange(values.shape[1], dtype=np.int32)
        children, columns = children.clip(nodes[:, None], nodes[-1]), columns.clip(0)
        return children.astype(np.uint32), columns.astype(np.uint32), values, int(columns.max()) + 1

    def fit(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        seed: int,
        leaf_rows: int,
        tried: float | str = "sqrt",
        part: slice = slice(None),
        weights: np.ndarray | None = None,
    ) -> None:
        """Grow trees.

        Args:
            rows: float32 ``(rows, columns)``.
            targets: ``(rows,)``.
            seed: It decides the trees, whatever the number of cores.
            leaf_rows: The fewest in a leaf.
            tried: The share of the columns that each split chooses from.
            part: Which trees.
            weights: Of the rows, if they differ.
        """
        from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and scoring needs none

        grown = ExtraTreesRegressor(
            len(self.values[part]),
            max_features=tried,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=leaf_rows,
            random_state=seed % 2**32,
            n_jobs=cores(),
        ).fit(rows, targets, weights)
        for number, tree in enumerate(each.tree_ for each in grown.estimators_):
            children = np.stack([tree.children_left, tree.children_right], axis=1)
            values = np.where(tree.children_left < 0, tree.value.ravel(), tree.threshold)
            parts = (
                (self.children_of, children),
                (self.columns, tree.feature),
                (self.values, values),
            )
            for buffer, array in parts:
                buffer[part][number, : tree.node_count].copy_(torch.tensor(array))
        vars(self).pop("_walkable", None)

    def forward(self, rows: np.ndarray, part: slice = slice(None)) -> Tensor:
        """The trees' mean, float64 ``(rows,)`` on the CPU."""
        *arrays, width = self._walkable
        if rows.shape[1] < width:
            raise InputError(f"The trees read {width} columns, and were given {rows.shape[1]}.")
        return torch.from_numpy(_mean_leaf(np.ascontiguousarray(rows), *(a[part] for a in arrays)))

    def blend(self, outputs: Tensor, votes: Tensor) -> Tensor:
        """Another model's ``outputs``, moved towards the trees' ``votes`` by their share."""
        return outputs.lerp(votes.to(outputs), self.share)


@kernel()
def _mean_leaf(
    rows: np.ndarray, children: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A few rows descend in step and without branches, so the processor overlaps their reads."""
    means, nodes = np.zeros(len(rows)), np.empty(_ROWS_IN_STEP, np.uint32)
    for block in range(0, len(rows), _ROWS_IN_CACHE):
        for tree in range(len(values)):
            child, column, value = children[tree], columns[tree], values[tree]
            for first in range(block, min(block + _ROWS_IN_CACHE, len(rows)), _ROWS_IN_STEP):
                some, moved = rows[first : first + _ROWS_IN_STEP], True
                nodes[:] = 0
                while moved:
                    moved = False
                    for row in range(len(some)):
                        node = nodes[row]
                        nodes[row] = child[node, np.uint64(some[row, column[node]] > value[node])]
                        moved |= nodes[row] != node
                for row in range(len(some)):
                    means[first + row] += value[nodes[row]]
    return means / len(values)
