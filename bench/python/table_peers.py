"""The peers of TwoStepLDL on tables and text. Each takes (X, D, queries) and returns distributions.

X is a pandas frame whose categories are typed so, and whose free text is the column "text". Every
peer learns from soft labels, and stops early or picks its settings on a fifth of the training rows.
"""

import numpy as np
import scipy.sparse
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from hashldl import metrics

KERNEL_ROWS = 4000


def categories(X):
    return list(X.select_dtypes("category"))


def encoded(X, queries, n_words=None):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    parts = [
        (numbers, list(X.select_dtypes("number"))),
        (OneHotEncoder(handle_unknown="ignore"), categories(X)),
    ]
    if "text" in X:
        words = TfidfVectorizer(
            ngram_range=(1, 2), min_df=2, sublinear_tf=True, max_features=n_words
        )
        parts.append((words, "text"))
    encoder = make_column_transformer(*parts, sparse_threshold=float("text" in X))
    return encoder.fit_transform(X), encoder.transform(queries)


def rows_of(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def parted(n_rows):
    order = np.random.default_rng(0).permutation(n_rows)
    return order[n_rows // 5 :], order[: n_rows // 5]


def as_weighted_classes(X, D):
    rows, labels = np.nonzero(D > 1e-4)
    return rows_of(X, rows), labels, D[rows, labels]


def tuned(predict, settings, X, D, queries):
    """Choose a setting, and how far to shrink to the mean, on held-out rows. Then fit all rows."""
    train, test = parted(len(D))

    def shrunk(P, share):
        P = P.clip(0) + 1e-9
        return (1 - share) * P / P.sum(axis=1, keepdims=True) + share * D.mean(axis=0)

    trials = []
    for setting in settings:
        P = predict(setting, X[train], D[train], X[test])
        for share in (0.001, 0.01, 0.03, 0.1, 0.3):
            trials.append((metrics.kl_divergence(D[test], shrunk(P, share)), setting, share))
    _, setting, share = min(trials)
    return shrunk(predict(setting, X, D, queries), share)


def extra_trees(X, D, queries):
    def predict(leaf, X, D, queries):
        share = "sqrt" if scipy.sparse.issparse(X) else 0.33
        trees = ExtraTreesRegressor(100, min_samples_leaf=leaf, max_features=share, random_state=0)
        return trees.fit(X, D).predict(queries)

    X, queries = encoded(X, queries, 3000)
    return tuned(predict, (2, 5), X, D, queries)


def logistic(X, D, queries):
    def predict(C, X, D, queries):
        model = LogisticRegression(C=C, max_iter=100).fit(*as_weighted_classes(X, D))
        P = np.zeros((queries.shape[0], D.shape[1]))
        P[:, model.classes_] = model.predict_proba(queries)
        return P

    X, queries = encoded(X, queries)
    return tuned(predict, (0.001, 0.01, 0.1, 1, 10), X, D, queries)


def kernel_ridge(X, D, queries):
    def predict(setting, X, D, queries):
        alpha, gamma = setting
        model = KernelRidge(alpha=alpha, kernel="rbf", gamma=gamma / spread)
        return model.fit(X, D - D.mean(axis=0)).predict(queries) + D.mean(axis=0)

    rows = np.random.default_rng(0).permutation(len(D))[:KERNEL_ROWS]
    X, queries = (each.astype(np.float32) for each in encoded(X.iloc[rows], queries))
    spread = 1.0 if scipy.sparse.issparse(X) else float(X.var(axis=0).sum())
    grid = [(alpha, gamma) for alpha in (0.03, 0.3, 3) for gamma in (0.2, 1)]
    return tuned(predict, grid, X, D[rows], queries)


def lightgbm_model(X, D):
    """Return a function that predicts."""
    import lightgbm

    (train, test), prior = parted(len(D)), np.log(D.mean(axis=0) + 1e-9)

    def gradients(scores, _):
        P = softmax(scores + prior, axis=1)
        return P - D[train], 2 * P * (1 - P)

    def loss(scores, _):
        return "kl", -(D[test] * np.log(softmax(scores + prior, axis=1))).sum(), False

    settings = {
        "objective": gradients,
        "num_class": D.shape[1],
        "metric": "None",
        "learning_rate": 0.1,
        "feature_fraction": 0.8 if X.shape[1] < 100 else 0.2,
        "max_bin": 255 if X.shape[1] < 100 else 63,
        "verbose": -1,
    }
    sets = [lightgbm.Dataset(rows_of(X, rows), np.zeros(len(rows))) for rows in (train, test)]
    stop = lightgbm.early_stopping(20, verbose=False)
    model = lightgbm.train(settings, sets[0], 2000, sets[1:], feval=loss, callbacks=[stop])
    return lambda queries: softmax(model.predict(queries, raw_score=True) + prior, axis=1)


def lightgbm(X, D, queries):
    X, queries = encoded(X, queries, 3000) if "text" in X else (X, queries)
    return lightgbm_model(X, D)(queries)


def catboost_pool(X, D=None):
    from catboost import Pool

    names = categories(X) if hasattr(X, "iloc") else []
    if names:
        X = X.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, ""))
    texts = ["text"] if "text" in getattr(X, "columns", ()) else None
    X, labels, weights = (X, None, None) if D is None else as_weighted_classes(X, D)
    return Pool(X, labels, weight=weights, cat_features=names, text_features=texts)


def catboost(X, D, queries):
    from catboost import CatBoostClassifier

    if "text" in X:  # With more terms it takes many minutes.
        X, queries = (terms.toarray() for terms in encoded(X, queries, 500))
    wide = {"rsm": 0.1, "border_count": 32} if X.shape[1] >= 100 else {}
    # Target statistics would leak between the copies of a row that carry its soft labels. With
    # several classes they take minutes for a fold.
    soft = {"one_hot_max_size": 255} if D.shape[1] > 2 or (D.max(axis=1) < 1).any() else {}
    model = CatBoostClassifier(
        learning_rate=0.15, verbose=0, allow_writing_files=False, thread_count=1, **wide, **soft
    )
    train, test = (catboost_pool(rows_of(X, rows), D[rows]) for rows in parted(len(D)))
    model.fit(train, eval_set=test, early_stopping_rounds=30)
    return model.predict_proba(catboost_pool(queries))


PEERS = {
    "CatBoost": catboost,
    "LightGBM": lightgbm,
    "Extra trees": extra_trees,
    "Logistic": logistic,
    "Kernel ridge": kernel_ridge,
}
