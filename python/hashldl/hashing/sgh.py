"""Scalable Graph Hashing."""

from collections.abc import Callable
from dataclasses import KW_ONLY

import numpy as np

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import check_integer, check_number
from hashldl._linalg.centring import Centring
from hashldl._linalg.sequential import learn_bits
from hashldl._rows.sampling import finite_sample, sample_rows
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import n_words
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import through_mean
from hashldl.kernel_features import MAX_ANCHORS, GaussianKernel, gaussian, typical_points

_PILOT_ROWS = 2048
_GAMMA = 1e-6


@with_parameters
class SGH(Hasher):
    """Scalable Graph Hashing (Jiang & Li 2015): codes fitted to all pairs' Gaussian similarity.

    Each bit is a hyperplane in Gaussian-kernel features, learned to fit what the other bits leave
    unexplained. The rows are centred and scaled for you, and outliers affect neither step.

    Parameters
    ----------
    n_bits : int
    n_anchors : int
        How many random rows the kernel features compare a row with, up to 4,096.
    rho : float
        The similarity of two rows is ``2 exp(-distance² / rho) - 1``, where the unit of distance
        is the radius of the data, outliers aside. Lower values favour wide neighbourhoods over the
        very nearest rows. The paper uses 2.
    n_refinements : int
        Rounds in which every bit is learned again, given the others.
    max_samples : int or None
        Train on at most this many random rows. None uses all, at `n_anchors` bytes a row.

    Examples
    --------
    >>> from hashldl import SGH, datasets
    >>> X, _ = datasets.load("digits")
    >>> SGH(n_bits=32, random_state=0).fit(X).transform(X).shape
    (1797, 1)
    """

    fits_on_cluster = True

    n_bits: int = 64
    _: KW_ONLY
    n_anchors: int = 300
    rho: float = 1.75
    n_refinements: int = 1
    max_samples: int | None = 100_000
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn(self, data: TrainingSet) -> None:
        n_anchors = check_integer("n_anchors", self.n_anchors, 1, MAX_ANCHORS)
        n_refinements = check_integer("n_refinements", self.n_refinements, 0)
        random = generator(self.random_state)
        X = data.sample(self.max_samples, random).features
        pilot = finite_sample(X, max(_PILOT_ROWS, n_anchors), random)
        self.kernel_, rho = self._choose_kernel(pilot, n_anchors, random)
        # P(x) of the paper, as factors on [x, 1]. Its constant column vanishes against centred K.
        factors = np.append(np.full(X.shape[1], 4 * np.sinh(1) / rho), 2 * np.cosh(1))
        factors = np.sqrt(factors).astype(np.float32)

        def read(rows: slice | Array) -> tuple[Array, Array]:
            expanded, squares = self.kernel_.expand(X, rows)
            K = self.kernel_.values_of_expanded(expanded, squares)
            expanded *= gaussian(squares, rho)[:, None]
            expanded *= factors
            return K, expanded

        mean, weights = learn_bits(
            read,
            len(X),
            n_bits=self.n_bits,
            ridge=_GAMMA,
            n_refinements=n_refinements,
            random=random,
            n_threads=thread_count(self.n_jobs),
            verbose=self.verbose,
        )
        self.hyperplanes_ = through_mean(Centring(mean, np.ones_like(mean)), weights)

    def _choose_kernel(
        self, pilot: Array, n_anchors: int, random: np.random.Generator
    ) -> tuple[GaussianKernel, float]:
        """Return the kernel, and rho in its units."""
        centring, points = typical_points(pilot)
        anchors = sample_rows(points, n_anchors, random)
        squares = np.einsum("ij,ij->i", points, points)
        width = squares.mean() + np.square(anchors).sum(axis=1).mean()  # The mean squared distance.
        # Extending the tail estimates the largest norm, which one stray row would set.
        high, higher = np.quantile(squares, [0.9, 0.99], method="lower")
        squared_radius = (higher + 2 * (higher - high)) or 1
        rho = check_number("rho", self.rho) * squared_radius
        return GaussianKernel(*centring, anchors, float(width) or 1), float(rho)

    def _encode(self, X: Array, n_threads: int) -> Codes:
        codes = np.empty((len(X), n_words(self.hyperplanes_.n_bits)), np.uint64)
        return self._apply(self.hyperplanes_.encode, X, codes, n_threads)

    def _project(self, X: Array, n_threads: int) -> Array:
        scores = np.empty((len(X), self.hyperplanes_.n_bits), np.float32)
        return self._apply(self.hyperplanes_.project, X, scores, n_threads)

    def _apply(
        self, function: Callable[[Array, int], Array], X: Array, out: Array, n_threads: int
    ) -> Array:
        return self.kernel_.fill(
            out, lambda rows: function(self.kernel_.values(X, rows), 1), n_threads
        )
