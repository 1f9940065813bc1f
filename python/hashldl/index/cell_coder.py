"""What an index has learned in order to put rows into cells, and to code them there."""

from functools import cached_property

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring
from hashldl._saving.storage import Storable
from hashldl.index.clustering import Clustering, Districts


class CellCoder(Storable):
    """The arguments of `Centres` and `CellModel` in the core, which say what they mean."""

    def __init__(
        self,
        mean: Array,
        scale: Array,
        centres: Array,
        stretches: Array,
        districts: Districts | None,
        components: Array,
        by_product: bool,
        n_copies: int,
    ) -> None:
        self.mean, self.scale, self.centres, self.stretches = mean, scale, centres, stretches
        self.districts, self.components = districts, components
        self.by_product, self.n_copies = by_product, n_copies

    @cached_property
    def clustering(self) -> Clustering:
        frame = Centring(self.mean, self.scale)
        return Clustering(frame, self.centres, self.stretches, self.districts)

    @cached_property
    def model(self) -> _core.CellModel:
        centres = self.clustering.native
        return _core.CellModel(centres, self.components, self.by_product, self.n_copies)

    @cached_property
    def _encoder(self) -> _core.CellEncoder:
        return _core.CellEncoder(self.model)

    def coded(self, contents: _core.Contents, metric: str, n_threads: int) -> _core.Contents:
        """Put every row into its cells."""
        cells = contents.cells
        if cells is None:
            sizes, radii = np.zeros(len(self.centres), "u4"), np.zeros(len(self.centres), "f4")
            cells = _core.Cells(self.model, sizes, radii, np.zeros(0, np.uint64))
        return contents.with_cells(
            self._encoder.appended(cells, contents, metric == "cosine", n_threads)
        )
