"""BC-LDL: label distributions from binary codes that are learned one bit at a time."""

from dataclasses import KW_ONLY
from typing import Literal

import numpy as np

from hashldl._base.estimator import with_parameters
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import check_integer, check_n_bits, owned
from hashldl._linalg.centring import Centring
from hashldl._linalg.sequential import learn_bits
from hashldl._linalg.whitening import check_penalty, whiten
from hashldl._rows.training_set import TrainingSet, weighted
from hashldl.codes import pack
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.hamming_neighbors import LinearCodesLDL

_NEGLIGIBLE_AXIS = 1e-3
# The similarity is scaled to this share of what the bits can hold. A larger target is met by
# repeating a few bits; with this one they spread out, however strong the features are.
_SIMILARITY_SHARE = 0.2


def _directions(data: TrainingSet) -> Array:
    """Return each distribution's direction from the mean: the last columns of an expanded row."""
    expander = Centring(np.empty(0), np.empty(0)).expander(data.label_mean)
    expanded = expander.expand32(np.empty((len(data), 0)), data.distributions)
    return expanded[:, -len(data.label_mean) :]


def _held_out_codes(Z: Array, directions: Array, cross: Array, weights: Array) -> Codes:
    """Return the codes that training rows would have as queries, to first order.

    Each bit's weights are a ridge regression on some mixture of the directions, so a row's own
    pull on its score is its leverage times its value of that mixture.
    """
    mixtures = np.linalg.lstsq(cross, weights, rcond=_NEGLIGIBLE_AXIS)[0]
    own = np.einsum("ij,ij->i", Z, Z)[:, None] * (directions @ mixtures)
    return pack(Z @ weights - own)


@with_parameters
class BCLDL(LinearCodesLDL):
    """Binary coding for label distribution learning, reconstructed after Wang & Geng (2018).

    Each bit is the sign of the linear function that best fits what the earlier bits left of the
    similarity between distributions. A prediction is the mean distribution of the training rows
    nearest in Hamming distance. The paper's equations were not available: this is SGH's sequential
    solver on linear features, with the similarity of `DBCLDL`.

    Parameters
    ----------
    n_bits : int
        Code length.
    n_neighbors : int or "auto"
        As in `DBCLDL`.
    alpha : float or "auto"
        The ridge added to the standardised features' covariance. "auto" chooses it by generalised
        cross-validation.
    n_refinements : int
        How many times each bit is learned again, given all the others.

    Attributes
    ----------
    codes_ : uint64 array of shape (n_rows, n_words)
        The training rows' codes.
    n_neighbors_, shrinkage_
        The values that `predict` uses.

    Examples
    --------
    >>> from hashldl import BCLDL, datasets
    >>> X, D = datasets.load("digits")
    >>> BCLDL(random_state=0).fit(X[::2], D[::2]).score(X[1::2], D[1::2]) > 0.85
    True
    """

    _finds_nonfinite = True

    n_bits: int = 128
    n_neighbors: int | Literal["auto"] = "auto"
    _: KW_ONLY
    alpha: float | Literal["auto"] = "auto"
    n_refinements: int = 0
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _tunes_itself(self) -> bool:
        return "auto" in (self.alpha, self.n_neighbors)

    def _learn_neighbors(
        self, data: TrainingSet, rows: Array, random: np.random.Generator
    ) -> Codes:
        n_bits, n_threads = check_n_bits(self.n_bits), thread_count(self.n_jobs)
        n_refinements = check_integer("n_refinements", self.n_refinements, 0)
        with one_blas_thread():
            whitening = whiten(data, check_penalty("alpha", self.alpha), n_threads)
            Z, directions = whitening.rows[:, :-1], weighted(_directions(data), data.weights)
            cross = Z.T @ directions
            # Outside the span of the regression on the directions, late bits would fit only noise.
            axes, sizes, _ = np.linalg.svd(cross, full_matrices=False)
            axes = axes[:, sizes >= _NEGLIGIBLE_AXIS * sizes[0]]
            features = Z @ axes
            factor = np.sqrt(_SIMILARITY_SHARE) * len(data) / (np.linalg.norm(sizes) or 1)
            mean, weights = learn_bits(
                lambda some: (features[some].copy(), factor * directions[some]),
                len(data),
                n_bits=n_bits,
                ridge=len(data) * whitening.penalties[:-1] @ np.square(axes),
                n_refinements=n_refinements,
                random=random,
                n_threads=n_threads,
                verbose=self.verbose,
            )
            weights, thresholds = axes @ weights, mean @ weights
            normals = whitening.on_features(np.vstack([weights, -thresholds]))
            self.hyperplanes_ = Hyperplanes(*whitening.centring, normals)
            queries = _held_out_codes(Z[rows], directions[rows], cross, weights)
        codes = self._encode(data.features)
        self.averager_ = CodeAverager(n_bits, codes, owned(data.distributions), data.weights)
        return queries
