"""The methods that can be asked for by name. Importing this file loads none of them."""

from typing import Any

import hashldl
from hashldl._base.validation import check_choice

# Each name's class, and the arguments that set it apart.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "two-step": ("TwoStepLDL", {}),
    "dbc-ldl": ("DBCLDL", {}),
    "bc-ldl": ("BCLDL", {}),
    "bfgs-ldl": ("MaxEntLDL", {"solver": "bfgs"}),
    "iis-ldl": ("MaxEntLDL", {"solver": "iis"}),
    "cpnn": ("CPNN", {}),
    "ldsvr": ("LDSVR", {}),
    "aa-knn": ("KNeighborsLDL", {}),
    "mean": ("TrainingMeanLDL", {}),
}
PAPER_METHODS = ("dbc-ldl", "bc-ldl", "bfgs-ldl", "iis-ldl", "cpnn", "ldsvr", "aa-knn")
DEFAULT_METHODS = ("two-step", "dbc-ldl", "aa-knn", "mean")


def method(name: str, **shared: Any) -> Any:
    """Return a new estimator. Those `shared` parameters that it has are set; others are skipped.

    Examples
    --------
    >>> method("aa-knn", n_neighbors=5, random_state=0)
    KNeighborsLDL(n_neighbors=5)
    """
    class_name, parameters = METHODS[check_choice("method", name, METHODS)]
    estimator = getattr(hashldl, class_name)(**parameters)
    known = estimator.get_params()
    return estimator.set_params(**{key: value for key, value in shared.items() if key in known})
