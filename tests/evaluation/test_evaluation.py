import csv
import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rich.console import Console
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score

from hashldl import DBCLDL, KNeighborsLDL, evaluation, plot
from hashldl.evaluation import Comparison, Result
from samples import labelled_rows

AWKWARD = "=1+1 <b>|[red]_50% $x$"


@pytest.fixture(scope="module")
def comparison():
    sets = {"plain": labelled_rows(), AWKWARD: labelled_rows(seed=1)}
    return evaluation.compare(sets, ["dbc-ldl", "aa-knn"], n_folds=4)


def test_folds_are_scikit_learns_and_the_floor_is_added(comparison):
    folds = KFold(4, shuffle=True, random_state=0)
    expected = cross_val_score(KNeighborsLDL(), *labelled_rows(), cv=folds)
    assert list(comparison.on("plain")) == ["dbc-ldl", "aa-knn", "mean"]
    assert_allclose(comparison.on("plain")["aa-knn"].scores["intersection"], expected)


def test_groups_keep_near_copies_of_a_row_out_of_its_training_fold():
    X, D = (np.repeat(part, 5, axis=0) for part in labelled_rows(60))
    X += 1e-6 * np.random.default_rng(0).standard_normal(X.shape)
    sets = {"leaky": (X, D), "grouped": (X, D, [f"person {i // 5}" for i in range(300)])}
    leaky, _, grouped, _ = evaluation.compare(sets, {"1-nn": KNeighborsLDL(1)}).results
    assert leaky.mean("intersection") == pytest.approx(1)
    assert grouped.mean("intersection") < 0.8


def test_k_is_tuned_without_the_test_rows():
    X, D = labelled_rows(120)
    seen = []

    class Spy(KNeighborsLDL):
        def fit(self, X, D):
            seen.append((self.n_neighbors, set(map(bytes, X))))
            return super().fit(X, D)

    evaluation.compare({"set": (X, D)}, {"spy": Spy()}, n_folds=2, tune_k=True)
    _, first_test = next(KFold(2, shuffle=True, random_state=0).split(X))
    first_fold = seen[: len(seen) // 2]
    assert {k for k, _ in first_fold} == {10, 20, 30, 40, 50}
    assert all(rows.isdisjoint(map(bytes, X[first_test])) for _, rows in first_fold)


def test_ranks_and_significance():
    def result(name, clark, cosine, seconds):
        scores = {"clark": np.array(clark), "cosine": np.full(4, cosine)}
        return Result("set", name, scores, np.full(4, seconds), np.zeros(4))

    a, b = [0.1, 0.2, 0.1, 0.2], [0.2, 0.25, 0.3, 0.3]
    made = Comparison(
        [result("a", a, 0.9, 3), result("b", b, 0.9, 1), result("c", [1] * 4, 0.5, 2)]
    )
    assert made.ranks() == {"a": (1.25, 3, 2.125), "b": (1.75, 1, 1.375), "c": (3, 2, 2.5)}
    corrected = stats.ttest_rel(a, b).statistic / np.sqrt(1 + 4 / 3)
    assert made.p_value("set", "a", "b", "clark") == pytest.approx(
        2 * stats.t.sf(abs(corrected), 3)
    )
    assert made.p_value("set", "a", "b", "cosine") == 1


def test_reports_agree_and_keep_names_as_text(comparison):
    mean = comparison.on(AWKWARD)["mean"].mean("clark")
    last = json.loads(evaluation.report(comparison, "json"))["results"][-1]
    assert (last["dataset"], last["scores"]["clark"]["mean"]) == (AWKWARD, mean)
    *_, last = csv.DictReader(io.StringIO(evaluation.report(comparison, "csv")))
    assert (last["dataset"], float(last["clark"])) == ("'" + AWKWARD, mean)

    console = Console(file=io.StringIO(), width=60)
    console.print(*evaluation.terminal_tables(comparison, 60))
    for text, name in [
        (str(comparison), r"=1+1 \<b\>\|\[red\]\_50% \$x\$"),
        (evaluation.report(comparison, "latex"), r"=1+1 $<$b$>$$|${[}red]\_50\% \$x\$"),
        (console.file.getvalue(), AWKWARD),
    ]:
        assert name in text
        assert f"{mean:.4f}" in text


def test_errors_name_the_cause():
    X, D = labelled_rows(30)
    with pytest.raises(ValueError, match="10 folds need at least 10 groups, not 2"):
        evaluation.compare({"set": (X, D, np.arange(30) % 2)})
    with pytest.raises(ValueError, match="method must be one of"):
        evaluation.compare({"set": (X, D)}, ["svm"])
    X[29, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 29"):
        evaluation.compare({"set": (X, D)})


def test_plots_draw_their_data(comparison):
    pytest.importorskip("matplotlib")
    X, D = labelled_rows()
    model = DBCLDL(random_state=0).fit(X, D)
    P = model.predict(X)

    bars = plot.distributions(D, P, rows=[7], label_names=["$", r"$\bad{$", "c", "d"])
    assert_allclose([bar.get_height() for bar in bars.axes[0].patches], [*D[7], *P[7]])
    curve = plot.convergence(model)
    assert_allclose(curve.axes[0].lines[0].get_ydata(), model.objective_)
    lengths = plot.code_length(model, X, D, [2, 128], metrics=["intersection"], n_folds=4)
    short, long = lengths.axes[0].lines[0].get_ydata()
    assert short < long == comparison.on("plain")["dbc-ldl"].mean("intersection")
    scatter = plot.accuracy_against_time(comparison)
    assert_allclose(float(scatter.axes[0].lines[0].get_ydata()[0]), long)
    for figure in (bars, curve, lengths, scatter):
        figure.savefig(io.BytesIO(), dpi=30)
