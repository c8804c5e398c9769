"""From windows of trajectories to decision values: PCA, Fisher vectors by cell, a linear layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from framescore.predictors.projection import Projection
from speechdet.fisher.encoding import FisherVector, Normalisation
from speechdet.fisher.mixture import DiagonalMixture
from speechdet.fisher.statistics import Blocks, chunk_rows, merge
from speechdet.fisher.windows import Cells, WindowBatch
from speechdet.trajectories import layout

HOG_VALUES = layout.TIME_SPANS * layout.CELLS * layout.HISTOGRAM_BINS["hog"]
SOFTENING = 1e-4  # bounds the square root's slope at 100, which keeps fine-tuning stable


class WindowClassifier(nn.Module):
    """A linear classifier on the Fisher vectors of a window's time cells.

    Args:
        track_length: steps in a track.
        cells: each cell's start and end, in seconds from the window's centre.
        regions: the rows and columns of equal spatial cells, which divide every time cell.
        appearance: whether to use HOG.
        mirror: whether each track also counts as its mirror image.
        pca_dimensions: whiten descriptors to this many dimensions; None only centres them.
        components: the size of the mixture.
        normalisation: of each cell's Fisher vector.
        rate_weight: about how long to make the vector of each component's log tracks a second,
            beside the Fisher vector's length of 1. Normalising hides how much moved; this restores
            it. 0 leaves it out.
    """

    def __init__(
        self,
        track_length: int,
        cells: Cells,
        *,
        regions: Sequence[int] = (1, 1),
        appearance: bool,
        mirror: bool,
        pca_dimensions: int | None,
        components: int,
        normalisation: Normalisation,
        rate_weight: float,
    ) -> None:
        super().__init__()
        self.cells, self.regions = cells, regions
        self.rate_gain = rate_weight / math.sqrt(components)
        hog_start = layout.DESCRIPTOR.start + 2 * track_length
        skipped = 0 if appearance else HOG_VALUES
        self.columns = (slice(layout.DESCRIPTOR.start, hog_start), slice(hog_start + skipped, None))
        inputs = layout.descriptor_size(track_length) - skipped
        self.copies = 1 + mirror
        # Not buffers, since weight averaging would round an index to another.
        self._mirror = [torch.from_numpy(part) for part in layout.mirror(track_length, appearance)]
        self.projection = Projection(inputs, pca_dimensions, standardise=False, whiten=True)
        mixture = DiagonalMixture(components, self.projection.outputs)
        self.fisher = FisherVector(mixture, normalisation, SOFTENING)
        width = 2 * self.projection.outputs + bool(rate_weight)
        self.weight = nn.Parameter(torch.zeros(math.prod(regions) * len(cells) * components, width))
        self.bias = nn.Parameter(torch.zeros(()))

    def select(self, rows: Tensor) -> Tensor:
        """The columns in use of cached ``(rows, columns)``, in this module's type and device.

        With ``mirror``, each row is followed by its mirror image.
        """
        used = torch.cat([rows[:, part] for part in self.columns], dim=1).to(self.weight)
        if self.copies == 1:
            return used
        columns, signs = (part.to(used.device) for part in self._mirror)
        mirrored = used.gather(1, columns.expand_as(used)) * signs
        return torch.stack([used, mirrored], dim=1).flatten(0, 1)

    def project(self, rows: Tensor) -> Tensor:
        """From cached ``(rows, columns)`` to the mixture's space."""
        chunks = rows.split(chunk_rows(self.weight.device))
        return torch.cat([self.projection(self.select(chunk)) for chunk in chunks])

    def vectors(self, windows: WindowBatch) -> Blocks:
        """Each window's vector, as a block for each pair of a cell and a component."""
        descriptors, mixture = self.project(windows.descriptors), self.fisher.mixture
        terms = mixture.terms()
        offsets, spans = self.copies * windows.offsets, windows.spans
        regions = math.prod(self.regions)
        if regions > 1:  # each region gets a copy of the pieces, holding its own tracks
            pieces, piece_of_row = len(offsets) - 1, torch.repeat_interleave(offsets.diff())
            owners = self._regions_of(windows.descriptors) * pieces + piece_of_row
            descriptors = descriptors[owners.argsort(stable=True)]
            offsets = pad(owners.bincount(minlength=regions * pieces).cumsum(0), (1, 0))
            spans = torch.cat([spans + region * pieces for region in range(regions)], dim=1)
        of_cells = merge(mixture.statistics(descriptors, offsets, terms), *spans.flatten(0, 1).T)
        values = self.fisher.encode(of_cells, terms).values
        if self.rate_gain:
            seconds = windows.seen_seconds.repeat(1, regions).flatten()[of_cells.bags, None]
            rates = of_cells.values[:, :1] / (self.copies * seconds)
            values = torch.cat([values, self.rate_gain * rates.log1p()], dim=1)
        count, cells = spans.shape[:2]
        places = of_cells.bags % cells * of_cells.shape[1] + of_cells.components
        values = values / math.sqrt(cells)
        return Blocks(of_cells.bags // cells, places, values, (count, len(self.weight)))

    def _regions_of(self, rows: Tensor) -> Tensor:
        """The spatial cell of each row of ``select``, counted along the top row first."""
        x, y = rows[:, layout.POSITION].to(self.weight.device, torch.float32).T
        x, y = torch.stack([x, 1 - x][: self.copies], dim=1), y[:, None]
        height, width = self.regions
        row, column = (
            (at * count).long().clamp(0, count - 1) for at, count in ((y, height), (x, width))
        )
        return (row * width + column).flatten()

    def forward(self, windows: WindowBatch) -> Tensor:
        """Return ``(windows,)`` decision values, positive for speaking."""
        # Log-densities are small differences of large sums, which 16 bits cannot hold.
        with torch.autocast(self.weight.device.type, enabled=False):
            vectors = self.vectors(windows)
        products = vectors.values * self.weight.index_select(0, vectors.components)
        return vectors.total(products.sum(1)) + self.bias
