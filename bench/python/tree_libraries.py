"""One fold of TwoStepLDL's boosted and randomised trees, by the core and by libraries.

Each takes (X, D, held_out), trains on the other rows, and returns a function that predicts. All get
the settings of the core's learners, as far as they have them, and one thread.
"""

from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesRegressor

from hashldl._rows.training_set import TrainingSet
from hashldl.ldl import _boosting_learner as boosting
from hashldl.ldl import _forest_learner as forest
from hashldl.ldl._binning import Binned

N_TREES = 16
XGBOOST = {"tree_method": "hist", "nthread": 1, "disable_default_eval_metric": True}
LIGHTGBM = {"metric": "None", "num_threads": 1, "verbose": -1}


def n_bins(X):
    return int(np.clip(len(X) // 8, 32, 255))


def n_leaves(X):
    return int(np.clip(len(X) // boosting._ROWS_PER_LEAF, *boosting._LEAVES))


def least_leaf(X):
    return max(forest._MIN_LEAF, len(X) // forest._MAX_LEAVES)


def tried_share(X):
    return min(1, np.clip(forest._TRIED_SHARE * X.shape[1], *forest._TRIES) / X.shape[1])


def from_offsets(predict, D):
    def distributions(queries):
        P = 0.99 * (predict(queries) + D.mean(axis=0)).clip(0) + 0.01 * D.mean(axis=0) + 1e-9
        return P / P.sum(axis=1, keepdims=True)

    return distributions


class CrossEntropy:
    """The objective on soft labels, in the forms that the libraries call."""

    def __init__(self, D, held_out):
        self.train, self.test = D[~held_out], D[held_out]
        self.prior = np.log(D.mean(axis=0) + 1e-9)
        self.rate = boosting._RATE * (1 - 1 / D.shape[1])

    def predict(self, scores):
        return softmax(scores + self.prior, axis=1)

    def slopes(self, scores, _):
        P = self.predict(scores)
        return P - self.train, P * (1 - P)

    def loss(self, scores, _):
        return "loss", -np.vdot(self.test, np.log(self.predict(scores))) / len(scores)


def core_boosting(X, D, held_out):
    sample = Binned.of(TrainingSet(X, D), np.random.default_rng(0))
    trees = boosting.boosted_trees(sample, held_out[sample.rows], D.mean(axis=0), 0)
    return lambda queries: CrossEntropy(D, held_out).predict(trees(queries, 1))


def lightgbm_boosting(X, D, held_out):
    import lightgbm

    objective = CrossEntropy(D, held_out)
    settings = {
        "objective": objective.slopes,
        "num_class": D.shape[1],
        "learning_rate": objective.rate,
        "num_leaves": n_leaves(X),
        "max_bin": n_bins(X),
        "lambda_l2": boosting._RIDGE,
        "min_data_in_leaf": boosting._MIN_LEAF,
        "feature_fraction": boosting._COLUMN_SHARE,  # By tree, which saves it half the histograms.
    }
    train, test = (
        lightgbm.Dataset(X[rows], np.zeros(rows.sum())) for rows in (~held_out, held_out)
    )
    model = lightgbm.train(
        LIGHTGBM | settings,
        train,
        boosting._MAX_ROUNDS,
        [test],
        feval=lambda *given: (*objective.loss(*given), False),
        callbacks=[lightgbm.early_stopping(boosting._PATIENCE, verbose=False)],
    )
    return lambda queries: objective.predict(model.predict(queries, raw_score=True))


def xgboost_boosting(X, D, held_out, strategy):
    import xgboost

    objective = CrossEntropy(D, held_out)
    settings = {
        "multi_strategy": strategy,
        "base_score": 0,
        "eta": objective.rate,
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": n_leaves(X),
        "max_bin": n_bins(X),
        "lambda": boosting._RIDGE,
        "colsample_bynode": boosting._COLUMN_SHARE,
    }
    train = xgboost.QuantileDMatrix(X[~held_out], objective.train, max_bin=n_bins(X), nthread=1)
    model = xgboost.train(
        XGBOOST | settings,
        train,
        boosting._MAX_ROUNDS,
        evals=[(xgboost.DMatrix(X[held_out], objective.test, nthread=1), "test")],
        obj=objective.slopes,
        custom_metric=objective.loss,
        callbacks=[xgboost.callback.EarlyStopping(rounds=boosting._PATIENCE, save_best=True)],
        verbose_eval=False,
    )
    return lambda queries: objective.predict(model.inplace_predict(queries, predict_type="margin"))


def core_forest(X, D, held_out):
    sample = Binned.of(TrainingSet(X, D), np.random.default_rng(0))
    trees = forest.randomised_trees(sample, held_out[sample.rows], D.mean(axis=0), N_TREES, 0)
    return from_offsets(lambda queries: trees(queries, 1) / N_TREES, D)


def scikit_learn_forest(X, D, held_out):
    trees = ExtraTreesRegressor(
        N_TREES, min_samples_leaf=least_leaf(X), max_features=float(tried_share(X)), random_state=0
    )
    return from_offsets(trees.fit(X[~held_out], (D - D.mean(axis=0))[~held_out]).predict, D)


def lightgbm_forest(X, D, held_out):
    """It has no trees with several outputs, so each label gets its own forest."""
    import lightgbm

    settings = LIGHTGBM | {
        "boosting": "rf",
        "extra_trees": True,
        "bagging_fraction": 0.99,
        "bagging_freq": 1,
        "num_leaves": min(forest._MAX_LEAVES, len(X) // least_leaf(X)),
        "max_bin": n_bins(X),
        "min_data_in_leaf": least_leaf(X),
        "feature_fraction_bynode": tried_share(X),
    }
    rows = lightgbm.Dataset(X[~held_out], D[~held_out, 0], params=settings).construct()
    models = [
        lightgbm.train(settings, rows.set_label(offsets), N_TREES)
        for offsets in np.ascontiguousarray((D - D.mean(axis=0))[~held_out].T)
    ]
    return from_offsets(lambda queries: np.column_stack([x.predict(queries) for x in models]), D)


def xgboost_forest(X, D, held_out):
    """A tree for each label is many times faster here than its trees with several outputs."""
    import xgboost

    settings = {
        "num_parallel_tree": N_TREES,
        "base_score": 0,
        "eta": 1,
        "lambda": 1e-5,
        "max_depth": 0,
        "max_leaves": forest._MAX_LEAVES,
        "max_bin": n_bins(X),
        "min_child_weight": least_leaf(X),
        "subsample": 0.63,
        "colsample_bynode": tried_share(X),
    }
    offsets = (D - D.mean(axis=0))[~held_out]
    rows = xgboost.QuantileDMatrix(X[~held_out], offsets, max_bin=n_bins(X), nthread=1)
    return from_offsets(xgboost.train(XGBOOST | settings, rows, 1).inplace_predict, D)


BOOSTERS = {
    "The core": core_boosting,
    "LightGBM": lightgbm_boosting,
    "XGBoost, a tree a label": partial(xgboost_boosting, strategy="one_output_per_tree"),
    "XGBoost, one tree": partial(xgboost_boosting, strategy="multi_output_tree"),
}
FORESTS = {
    "The core": core_forest,
    "scikit-learn": scikit_learn_forest,
    "LightGBM": lightgbm_forest,
    "XGBoost": xgboost_forest,
}
