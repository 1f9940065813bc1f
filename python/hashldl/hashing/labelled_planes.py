"""Codes that reflect a row's distribution as well as its features."""

from typing import Any

import numpy as np

from hashldl import _core
from hashldl._base.matrices import float_chunks
from hashldl._base.types import Array, Codes
from hashldl._linalg.centring import Centring
from hashldl._rows.training_set import TrainingSet, weights_at
from hashldl._saving.storage import Storable
from hashldl.codes import n_words


class LabelledHyperplanes(Storable):
    """DBC's B step: weights on a row's features, its offset from the mean distribution, and that
    offset's direction."""

    def __init__(self, mean: Array, scale: Array, label_mean: Array, weights: Array) -> None:
        self.mean, self.scale, self.label_mean, self.weights = mean, scale, label_mean, weights
        self._n_bits = weights.shape[1]
        self._expander = Centring(mean, scale).expander(label_mean)
        self._weights = _core.Weights(weights)

    def update(self, data: TrainingSet, codes: Codes, n_threads: int) -> tuple[Codes, list[Any]]:
        """Return the rows' new codes, with the change in the sums of set rows and the flips."""
        codes, change, n_flips = codes.copy(), 0.0, 0
        for rows, chunk in float_chunks(data.features):
            expander = self._expander.weighted(weights_at(data.weights, rows))
            part, flips = expander.update_signs(
                chunk, data.distributions[rows], self._weights, codes[rows], n_threads
            )
            change, n_flips = change + part, n_flips + flips  # type: ignore[assignment]
        return codes, [change, n_flips]

    def encode(self, X: Array, D: Array, n_threads: int) -> Codes:
        blank = np.zeros((len(X), n_words(self._n_bits)), np.uint64)
        return self.update(TrainingSet(X, D), blank, n_threads)[0]
