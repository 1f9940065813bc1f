"""Anchor graph hashing."""

from hashldl._base.estimator import with_parameters
from hashldl.hashing._anchor_graph import AnchorGraphHasher


@with_parameters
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

    Examples
    --------
    >>> from hashldl import AGH, datasets
    >>> X, _ = datasets.load("digits")
    >>> AGH(n_bits=16, random_state=0).fit(X).project(X).shape
    (1797, 16)
    """
