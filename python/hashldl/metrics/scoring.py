"""A scikit-learn scorer that tells its metric which labels the model predicts."""

from typing import Any

from sklearn.metrics import accuracy_score, make_scorer


def predicted_labels(model: Any) -> Any:
    """Return the `label_names_` of a model, also from inside a pipeline or a search, or None."""
    while not hasattr(model, "label_names_"):
        if hasattr(model, "steps"):
            model = model.steps[-1][1]
        elif (model := getattr(model, "best_estimator_", None)) is None:
            return None
    return model.label_names_


# Only scikit-learn's own class of scorer routes metadata and shares one prediction among metrics.
class NamedScorer(type(make_scorer(accuracy_score))):  # type: ignore[misc]
    def _score(self, method_caller: Any, estimator: Any, *data: Any, **options: Any) -> float:
        options.setdefault("label_names", predicted_labels(estimator))
        return super()._score(method_caller, estimator, *data, **options)
