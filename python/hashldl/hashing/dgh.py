"""Discrete graph hashing."""

from dataclasses import KW_ONLY
from typing import Any, Literal

import numpy as np

from hashldl import _core
from hashldl._base.estimator import with_parameters
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import for_each, parallel_map, thread_count
from hashldl._base.types import Array
from hashldl._base.validation import check_choice, check_integer, check_number
from hashldl._linalg.axes import nearest_orthonormal
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import n_words, unpack
from hashldl.hashing._anchor_graph import AnchorGraph, AnchorGraphHasher

_MAX_ROTATIONS = 100
_MAX_SIGN_STEPS = 300
_TOLERANCE = 1e-4
_CHUNK_VALUES = 1 << 18


class _GraphCodes:
    """The ±1 codes B of the training rows, with ZᵀB kept up to date."""

    def __init__(self, graph: AnchorGraph, n_bits: int, n_threads: int) -> None:
        self._graph, self._n_bits, self._n_threads = graph, n_bits, n_threads
        self._codes = np.zeros((graph.n_rows, n_words(n_bits)), np.uint64)
        self._set_sums = np.zeros((len(graph.degrees), n_bits))
        self._chunks = row_slices(graph.n_rows, n_bits, _CHUNK_VALUES)

    def assign(self, anchor_scores: Array, row_scores: Array | None = None) -> int:
        """Set ``B = sign(Z @ anchor_scores + row_scores)``, and return how many bits flipped."""
        scores = np.ascontiguousarray(anchor_scores, np.float32)
        return _core.update_graph_codes(
            *self._graph.links, scores, row_scores, self._codes, self._set_sums, self._n_threads
        )

    def anchor_sums(self) -> Array:
        """Return ZᵀB."""
        return 2 * self._set_sums - self._graph.degrees[:, None]

    def anchor_means(self) -> Array:
        """Return Λ⁻¹ZᵀB, which Z turns into AB."""
        return self.anchor_sums() * self._graph.inverse_degrees[:, None]

    def _bits(self, rows: slice) -> Array:
        return unpack(self._codes[rows], self._n_bits).astype(np.float32)

    def decorrelate(self, factor: float, out: Array) -> float:
        """Write `factor` times the balanced, uncorrelated Y nearest to B. Return tr(BᵀY)."""

        def count_pairs(rows: slice) -> Array:
            bits = self._bits(rows)
            return (bits.T @ bits).astype(np.float64)

        n_rows = self._graph.n_rows
        together: Any = sum(parallel_map(count_pairs, self._chunks, self._n_threads))
        shares = np.diag(together) / n_rows
        variances, axes = np.linalg.eigh(together / n_rows - np.outer(shares, shares))
        real = variances > 1e-10
        spreads, axes = np.sqrt(variances[real]), axes[:, real]
        whitening = (factor * (axes / spreads) @ axes.T).astype(np.float32)
        centre = shares.astype(np.float32)

        def whiten(rows: slice) -> None:
            bits = self._bits(rows)
            bits -= centre
            np.matmul(bits, whitening, out=out[rows])

        for_each(whiten, self._chunks, self._n_threads)
        return float(2 * n_rows * spreads.sum())


@with_parameters
class DGH(AnchorGraphHasher):
    """Discrete graph hashing (Liu et al. 2014): an anchor graph's codes, optimised as bits.

    It raises ``tr(BᵀAB) + rho tr(BᵀY)`` over the codes B and a balanced, uncorrelated Y.

    Parameters
    ----------
    n_bits : int
        Fewer than the anchors, and than the distinct rows.
    init : {"r", "i"}
        Start from the signs of the graph's eigenvectors after a learned rotation (DGH-R), or
        as they are (DGH-I).
    rho : float
        How strongly the bits are drawn toward being balanced and uncorrelated. Well below 1,
        they can collapse to constants.
    max_iter : int
        Rounds of the B and Y steps. They end sooner when the objective gains under 0.01%.
    n_anchors, n_nearest
        As for `AGH`.
    max_samples : int or None
        Train on at most this many random rows. None uses all, at about ``4 * n_bits`` bytes a row.

    Attributes
    ----------
    objective_ : array of shape (n_iter_,)
        The objective after each round, divided by the number of rows and of bits.
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import DGH, datasets
    >>> X, _ = datasets.load("digits")
    >>> DGH(n_bits=16, init="i", random_state=0).fit(X).transform(X).shape
    (1797, 1)
    """

    _: KW_ONLY
    init: Literal["i", "r"] = "r"
    rho: float = 2.0
    max_iter: int = 20

    def _learn(self, data: TrainingSet) -> None:
        check_choice("init", self.init, ("i", "r"))
        check_number("rho", self.rho, allow_zero=True)
        check_integer("max_iter", self.max_iter)
        super()._learn(data)

    def _learn_scores(
        self, graph: AnchorGraph, eigenvalues: Array, W: Array, random: np.random.Generator
    ) -> Array:
        codes = _GraphCodes(graph, self.n_bits, thread_count(self.n_jobs))
        codes.assign(W)
        if self.init == "r":
            W = W @ self._rotate(codes, W * eigenvalues)
        pull = graph.Z.astype(np.float32) @ (self.rho * W).astype(np.float32)  # rho Y
        history: list[float] = []
        for _ in track(range(self.max_iter), "Codes", self.verbose):
            for _ in range(_MAX_SIGN_STEPS):
                if codes.assign(2 * codes.anchor_means(), pull) == 0:
                    break
            objective = self.rho * codes.decorrelate(self.rho, out=pull)
            objective += np.vdot(codes.anchor_sums(), codes.anchor_means())
            history.append(objective / pull.size)
            if len(history) > 1 and history[-1] <= history[-2] * (1 + _TOLERANCE):
                break
        self.objective_, self.n_iter_ = np.array(history), len(history)
        return codes.anchor_means()

    def _rotate(self, codes: _GraphCodes, weighted: Array) -> Array:
        """Alternate ``B = sign(Z @ weighted @ R)`` with the rotation R that best fits B."""
        for _ in track(range(_MAX_ROTATIONS), "Rotation", self.verbose):
            rotation = nearest_orthonormal(weighted.T @ codes.anchor_sums())
            if codes.assign(weighted @ rotation) == 0:
                break
        return rotation
