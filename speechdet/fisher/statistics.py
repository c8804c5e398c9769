"""What a mixture's components collect from bags of descriptors.

A descriptor belongs to very few components, so most pairs of a bag and a component collect nothing.
Only the others are stored, and everything downstream costs in proportion to their number.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Blocks(NamedTuple):
    """A sparse ``(bags, components, width)`` array, ordered by bag and then by component.

    Attributes:
        bags: ``(blocks,)``, the bag of each stored block.
        components: ``(blocks,)``, its component.
        values: ``(blocks, width)``.
        shape: the numbers of bags and of components.
    """

    bags: Tensor
    components: Tensor
    values: Tensor
    shape: tuple[int, int]

    def dense(self) -> Tensor:
        """Return ``(bags, components, width)``, with zeros where no block is stored."""
        array = self.values.new_zeros(*self.shape, self.values.shape[1])
        self.copy_into(array)
        return array

    def copy_into(self, array: Tensor) -> None:
        """Write the stored blocks to their places in a contiguous ``(bags, components, width)``."""
        array.flatten(0, 1).index_copy_(0, self.bags * self.shape[1] + self.components, self.values)

    def total(self, per_block: Tensor) -> Tensor:
        """Add ``(blocks,)`` numbers up within each bag, giving ``(bags,)``."""
        return per_block.new_zeros(self.shape[0]).index_add(0, self.bags, per_block)


def chunk_rows(device: torch.device) -> int:
    """Descriptors to handle at once: a CPU wants them in cache, a GPU wants long kernels."""
    return 2048 if device.type == "cpu" else 65536


def batch_slices(sizes: Tensor, budget: int) -> list[slice]:
    """Cut a sequence of items into runs whose sizes add up to about `budget`."""
    _, lengths = torch.unique_consecutive((sizes.cumsum(0) - sizes) // budget, return_counts=True)
    return [slice(*ends) for ends in pairwise([0, *lengths.cumsum(0).tolist()])]


def collect(
    table: Tensor,
    rows: Tensor,
    bags: Tensor,
    components: Tensor,
    shape: tuple[int, int],
    weights: Tensor | None = None,
) -> Blocks:
    """Add ``weights[i] * table[rows[i]]`` to the block of ``bags[i]`` and ``components[i]``."""
    keys, order = torch.sort(bags * shape[1] + components, stable=True)
    keys, sizes = torch.unique_consecutive(keys, return_counts=True)
    sums = embedding_bag(
        rows.index_select(0, order),
        table,
        sizes.cumsum(0) - sizes,
        mode="sum",
        per_sample_weights=None if weights is None else weights.index_select(0, order),
    )
    return Blocks(keys // shape[1], keys % shape[1], sums, shape)


def expand_ranges(starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """List every integer of some half-open ranges, and the index of the range that it is from."""
    sizes = stops - starts
    owners = torch.repeat_interleave(sizes)
    shifts = stops - sizes.cumsum(0)
    return torch.arange(len(owners), device=owners.device) + shifts[owners], owners


def merge(statistics: Blocks, starts: Tensor, stops: Tensor) -> Blocks:
    """Return the statistics of new bags, the i-th joining old bags ``starts[i]:stops[i]``."""
    if torch.compiler.is_exporting():
        return sum_densely(statistics.values.unflatten(0, statistics.shape), starts, stops)
    first = torch.searchsorted(statistics.bags, starts.contiguous())
    last = torch.searchsorted(statistics.bags, stops.contiguous())
    rows, bags = expand_ranges(first, last)
    shape = (len(starts), statistics.shape[1])
    return collect(statistics.values, rows, bags, statistics.components[rows], shape)


def sum_densely(rows: Tensor, starts: Tensor, stops: Tensor) -> Blocks:
    """Sum ranges of ``(rows, components, width)`` into every block, for export's fixed shapes."""
    numbers = torch.arange(len(rows), device=rows.device)
    members = (starts[:, None] <= numbers) & (numbers < stops[:, None])
    sums, width = torch.einsum("br,rcw->bcw", members.to(rows), rows).flatten(0, 1), rows.shape[1]
    blocks = torch.arange(len(sums), device=rows.device)
    return Blocks(blocks // width, blocks % width, sums, (len(starts), width))
