"""The SVM's training matrix, which is too large to hold densely.

At 10,800 windows of 218,112 values it would take 9.4 GB. Only the blocks of components that a
window uses are kept, in half precision, and products skip the others.
"""

from itertools import pairwise

import torch
from torch import Tensor

from framescore.distributed import gather, shard, sum_over_ranks
from framescore.progress import track
from speechdet.fisher.statistics import Blocks

PANEL_COLUMNS = 768  # narrower products would spend their time scattering into the Gram matrix
TILE_ROWS = 512


class BlockMatrix:
    """Block-sparse rows in host memory, each held by one rank.

    Args:
        rows: the number of examples, over all ranks.
        components: the number of blocks in a row.
        width: the number of values in a block.
    """

    def __init__(self, rows: int, components: int, width: int) -> None:
        self.rows, self.components, self.width = rows, components, width
        nothing = torch.zeros(0, dtype=torch.long)
        self._batches = [(nothing, nothing, torch.zeros(0, width, dtype=torch.half))]

    def add(self, first_row: int, vectors: Blocks) -> None:
        """Store a batch of vectors as consecutive rows."""
        rows = vectors.bags.cpu() + first_row
        self._batches.append((rows, vectors.components.cpu(), vectors.values.half().cpu()))

    def gram(self, device: torch.device) -> Tensor:
        """Return the ``(rows, rows)`` inner products, identical for any number of ranks."""
        gram = torch.zeros(self.rows, self.rows, device=device)
        edges = torch.arange(0, self.rows + TILE_ROWS, TILE_ROWS, device=device)
        step = -(-PANEL_COLUMNS // self.width)
        firsts = range(0, self.components, step)
        for first in track(firsts, "Comparing windows", len(firsts)):
            rows, panel = self._panel(first, min(first + step, self.components), device)
            cuts = torch.searchsorted(rows, edges).tolist()
            for start, stop in shard(list(pairwise(cuts))):
                cells = rows[start:stop, None] * self.rows + rows[:stop]
                products = panel[start:stop] @ panel[:stop].T
                gram.view(-1).index_add_(0, cells.view(-1), products.view(-1))
        gram = sum_over_ranks(gram).tril_()
        return gram.add_(gram.tril(-1).T)

    def combine(self, coefficients: Tensor) -> Tensor:
        """Return the rows' sum with ``(rows,)`` weights, as ``(components, width)`` float64."""
        total = coefficients.new_zeros(self.components, self.width, dtype=torch.float64)
        for batch in self._batches:
            rows, components, values = (part.to(total.device) for part in batch)
            total.index_add_(0, components, values.double().mul_(coefficients[rows, None]))
        return sum_over_ranks(total)

    def _panel(self, first: int, stop: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the rows that use any of these components, and their dense values there."""
        pieces = []
        for batch in self._batches:
            chosen = ((batch[1] >= first) & (batch[1] < stop)).nonzero()[:, 0]
            pieces.append([part.index_select(0, chosen) for part in batch])
        pieces = [piece for of_rank in gather([pieces]) for piece in of_rank]
        rows, components, values = (torch.cat(p).to(device) for p in zip(*pieces, strict=True))
        used, places = torch.unique(rows, return_inverse=True)
        panel = Blocks(places, components - first, values.float(), (len(used), stop - first))
        return used, panel.dense().flatten(1)
