"""The floor that every method should beat."""

import numpy as np

from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet
from hashldl._rows.votes import errors_of_mean
from hashldl.ldl.base import LDLEstimator


class TrainingMeanLDL(LDLEstimator):
    """Predict the mean training distribution, whatever the features.

    Examples
    --------
    >>> TrainingMeanLDL().fit([[0], [1]], [[1, 0], [0, 1]]).predict([[5]])
    array([[0.5, 0.5]])
    """

    takes_sparse = True

    _pilot = staticmethod(errors_of_mean)

    def _learn(self, data: TrainingSet) -> None:
        """Every estimator is given its `mean_`."""

    def _predict(self, X: Array) -> Array:
        return np.full((X.shape[0], len(self.mean_)), self.mean_)
