"""The centres of an index's cells, and finding the nearest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring
from hashldl._rows.nearest import lengths_of, nearest_rows
from hashldl._saving.storage import Storable


def in_frame(frame: Centring, X: Array) -> Array:
    Z = frame.centred(X)
    return Z.clip(-_core.LARGEST_IN_FRAME, _core.LARGEST_IN_FRAME, out=Z)


@dataclass(frozen=True)
class Districts(Storable):
    """Clusters of cells, as `cpp/index/centres.hpp` describes them."""

    centres: Array
    stretches: Array
    sizes: Array
    n_homes: int


@dataclass(frozen=True)
class Clustering:
    """Centres in a frame. Those that are not remote come first, and have `stretches`."""

    frame: Centring
    centres: Array
    stretches: Array
    districts: Districts | None = None

    @cached_property
    def stretched(self) -> Array:
        centres = self.centres.copy()
        centres[: len(self.stretches)] *= self.stretches[:, None]
        return centres

    @cached_property
    def native(self) -> _core.Centres:
        mean, scale = self.frame.mean, float(self.frame.scale[0])
        coarse, sizes, n_homes = None, [], 1
        if districts := self.districts:
            coarse = _core.Centres(mean, scale, districts.centres, districts.stretches, None, [], 1)
            sizes, n_homes = districts.sizes.ravel().tolist(), districts.n_homes
        return _core.Centres(mean, scale, self.centres, self.stretches, coarse, sizes, n_homes)

    def place(self, X: Array, n_copies: int, n_threads: int) -> tuple[Array, Array]:
        """Return each row's cells, and its squared distance from the first."""
        return self.native.place(X, n_copies, n_threads)

    def directions(self, X: Array, n_threads: int) -> Array:
        """Return each row's offset from its nearest centre, at length 1."""
        offsets = in_frame(self.frame, X) - self.centres[self.place(X, 1, n_threads)[0][:, 0]]
        offsets /= lengths_of(offsets).astype(np.float32).clip(1e-30)[:, None]
        return offsets

    def nearest_cells(
        self, Q: Array, count: int, by_product: bool, n_threads: int
    ) -> tuple[Array, Array]:
        """Return each query's least squared distances or negated products, and their cells."""
        if by_product:
            Z = Q / lengths_of(Q).clip(1e-300)[:, None]
            return nearest_rows(self.stretched, Z, count, "inner_product", n_threads)[:2]
        Z = in_frame(self.frame, Q)
        found = nearest_rows(self.stretched, Z, count, "euclidean", n_threads)
        return found.distances**2, found.rows
