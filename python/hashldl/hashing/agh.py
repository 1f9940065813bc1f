"""Anchor graph hashing."""

import numpy as np

from hashldl._base.types import Array, Seed
from hashldl.hashing._anchor_graph import AnchorGraph, AnchorGraphHasher


class AGH(AnchorGraphHasher):
    """One-layer anchor graph hashing (Liu et al. 2011): signs of a neighbour graph's eigenvectors.

    Parameters
    ----------
    n_bits : int
        Fewer than the anchors, and than the distinct rows.
    n_anchors : int or None
        How many k-means centres the graph passes through, up to 4,096. None takes 300, or twice
        `n_bits` if that is more.
    n_nearest : int
        How many anchors each row is linked to.
    max_samples : int or None
        Build the graph from at most this many random rows. None uses all.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads. None uses all the cores that the process may use.
    verbose : bool
        Show progress on standard error.

    Examples
    --------
    >>> from hashldl import AGH, datasets
    >>> X, _ = datasets.load("digits")
    >>> AGH(n_bits=16, random_state=0).fit(X).project(X).shape
    (1797, 16)
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        n_anchors: int | None = None,
        n_nearest: int = 3,
        max_samples: int | None = 100_000,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_bits = n_bits
        self.n_anchors = n_anchors
        self.n_nearest = n_nearest
        self.max_samples = max_samples
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn_scores(
        self, graph: AnchorGraph, eigenvalues: Array, W: Array, random: np.random.Generator
    ) -> Array:
        return W
