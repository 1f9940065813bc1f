"""The floor that every method should beat."""

import numpy as np

from hashldl._base.types import Array
from hashldl.ldl.base import LDLEstimator


class TrainingMeanLDL(LDLEstimator):
    """Predict the mean training distribution, whatever the features.

    Examples
    --------
    >>> TrainingMeanLDL().fit([[0], [1]], [[1, 0], [0, 1]]).predict([[5]])
    array([[0.5, 0.5]])
    """

    def _learn(self, X: Array, D: Array) -> None:
        self.mean_ = np.einsum("ij->j", D) / len(D)

    def _predict(self, X: Array) -> Array:
        return np.full((X.shape[0], len(self.mean_)), self.mean_)
