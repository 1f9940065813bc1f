"""DBC-LDL: its accuracy beside the paper's, and its speed beside NumPy and scikit-learn."""

import numpy as np
import scipy.linalg
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor

import data
import harness
from hashldl import DBCLDL, KNeighborsLDL, evaluation, metrics

# Wang & Geng 2019, Tables 4 and 3.
PAPER_BY_BITS = {
    32: (0.1075, 0.3350, 0.6881, 0.0619, 0.9378, 0.8738),
    64: (0.1022, 0.3198, 0.6551, 0.0566, 0.9430, 0.8802),
    128: (0.1003, 0.3131, 0.6411, 0.0553, 0.9441, 0.8825),
    256: (0.0990, 0.3085, 0.6311, 0.0540, 0.9453, 0.8843),
    512: (0.0978, 0.3044, 0.6226, 0.0528, 0.9464, 0.8857),
}
PAPER_KNN = (0.1249, 0.3877, 0.8217, 0.0734, 0.9280, 0.8517)


def scores(model, X, D):
    result = evaluation.compare({"set": (X, D)}, {"model": model}).results[0]
    return np.array([result.mean(name) for name in metrics.PAPER_METRICS])


def paper():
    X, D = data.ldl("SBU_3DFE")

    def row(name, models, published):
        measured = np.mean([scores(model, X, D) for model in models], axis=0)
        lead = (measured / published - 1) * [-1, -1, -1, -1, 1, 1]
        return name, *np.char.mod("%.4f", measured), f"{lead.min():+.1%} to {lead.max():+.1%}"

    def rows():
        for bits, published in PAPER_BY_BITS.items():
            models = [DBCLDL(bits, 50, gamma=0.01, max_iter=5, random_state=s) for s in range(10)]
            yield row(f"Paper's settings, {bits} bits", models, published)
        defaults = [DBCLDL(random_state=seed) for seed in range(10)]
        yield row("Defaults, 128 bits", defaults, PAPER_BY_BITS[128])
        yield row("AA-kNN", [KNeighborsLDL()], PAPER_KNN)

    title = (
        "SBU_3DFE, 10 folds, mean of seeds 0 to 9. The aim is to be within 1.5% of the paper with "
        "its settings, and within 1% for AA-kNN; defaults should trail it by at most 1%."
    )
    header = ["Model", *metrics.PAPER_METRICS, "Lead over the paper"]
    harness.print_table(title, header, rows())


def defaults():
    def rows():
        for name in data.ldl_names():
            X, D = data.ldl(name)
            X, model = X.astype(np.float64), DBCLDL(random_state=0)
            floor, plain = (scores(m, X, D)[-1] for m in (evaluation.method("mean"), model))
            moved = max(abs(scores(model, Y, D)[-1] - plain) for Y in (X + 100, X * 1e3, X * 1e-3))
            met = plain >= floor - 0.003 and moved < 0.003
            yield name, f"{floor:.4f}", f"{plain:.4f}", f"{moved:.4f}", harness.verdict(met)

    header = ["Set", "Training mean", "DBCLDL", "Largest move under +100, x1000, x0.001", "Target"]
    harness.print_table("Intersection with defaults, 10 folds", header, rows())
    models = {"DBCLDL": DBCLDL(random_state=0), "Training mean": evaluation.method("mean")}
    divergences = (
        (title, *(f"{scores(model, *data.ldl(name))[3]:.4f}" for name in data.ldl_names()))
        for title, model in models.items()
    )
    harness.print_table("KL on the same folds", ["Model", *data.ldl_names()], divergences)


def numpy_fit(X, D, n_bits, n_iter, alpha=1e4, beta=1e4, gamma=1e-2):
    """The paper's algorithm in float64, with one factorisation and two products an iteration."""
    (n, m), c = X.shape, D.shape[1]
    Z = np.empty((n, m + 1 + 2 * c))
    np.subtract(X, X.mean(axis=0, dtype=np.float64), out=Z[:, :m])
    Z[:, m], Z[:, m + 1 : -c] = 1, D
    offsets = D - D.mean(axis=0)
    Z[:, -c:] = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    gram = Z.T @ Z
    x, d, s = slice(0, m + 1), slice(m + 1, -c), slice(-c, None)
    factor = scipy.linalg.cho_factor(gram[x, x] + gamma / alpha * np.eye(m + 1))
    B = np.random.default_rng(0).choice([-1.0, 1.0], (n, n_bits))
    for _ in range(n_iter):
        sums = Z.T @ B
        P = scipy.linalg.cho_solve(factor, sums[x] + gram[x, s] @ sums[s] / alpha)
        W = np.linalg.solve(gram[d, d] + gamma / beta * np.eye(c), sums[d])
        np.matmul(Z, np.vstack([alpha * P, beta * W, gram[s, x] @ P]), out=B)
        np.copysign(1.0, B, out=B)
    return P, B


def fit_speed():
    X, D = data.synthetic_ldl(200_000, 200, 8)

    def row(name, model):
        with harness.threads(1):
            (ours, theirs), _ = harness.race(
                lambda: model.fit(X, D), lambda: numpy_fit(X, D, 128, model.max_iter), budget=10
            )
        return name, f"{ours:.3f}", f"{theirs:.3f}", harness.ratio(theirs / ours, 4)

    rows = [
        row("Defaults, with tuning", DBCLDL(random_state=0, n_jobs=1)),
        row("Paper's", DBCLDL(128, 50, gamma=0.01, max_iter=5, random_state=0, n_jobs=1)),
    ]
    header = ["Settings", "DBCLDL (s)", "NumPy (s)", "Ratio"]
    harness.print_table("fit: 200,000 x 200 float32, 8 labels, 128 bits, one thread", header, rows)


def predict_speed():
    X, D = data.ldl("vader_minilm")
    X, X_test, D, _ = train_test_split(X.astype(np.float32), D, test_size=0.1, random_state=0)

    def row(n_threads):
        model = DBCLDL(random_state=0, n_jobs=n_threads).fit(X, D)
        peer = KNeighborsRegressor(model.n_neighbors_, algorithm="brute").fit(X, D)
        with harness.threads(n_threads):
            # Separate races: the peer's OpenMP threads keep spinning after it returns.
            (ours,), _ = harness.race(lambda: model.predict(X_test))
            (theirs,), _ = harness.race(lambda: peer.predict(X_test))
        return (
            n_threads,
            f"{ours * 1e3:.1f}",
            f"{theirs * 1e3:.0f}",
            harness.ratio(theirs / ours, 15),
        )

    header = ["Threads", "DBCLDL (ms)", "scikit-learn kNN (ms)", "Ratio"]
    harness.print_table("predict: vader_minilm, 90/10 split", header, map(row, (1, 2)))


def growth():
    X, D = data.synthetic_ldl(1_000_000, 200, 8)
    tenth = len(X) // 10
    DBCLDL().fit(X[:1000], D[:1000])
    added, _ = harness.peak_memory(lambda: DBCLDL(random_state=0).fit(X, D))
    (small, large), _ = harness.race(
        lambda: DBCLDL(random_state=0).fit(X[:tenth], D[:tenth]),
        lambda: DBCLDL(random_state=0).fit(X, D),
        budget=10,
    )
    share = added / (X.nbytes + D.nbytes)
    rows = [
        ("Seconds", f"{large:.2f}", ""),
        ("Memory above the inputs (at most 25%)", f"{share:.0%}", harness.verdict(share <= 0.25)),
        (
            "Time over a tenth of the rows (at most 12x)",
            f"{large / small:.1f}x",
            harness.verdict(large <= 12 * small),
        ),
    ]
    harness.print_table("fit: a million x 200 float32 rows", ["Measure", "Value", "Target"], rows)


if __name__ == "__main__":
    harness.main(__doc__, paper, defaults, fit_speed, predict_speed, growth)
