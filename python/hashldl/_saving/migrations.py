"""Turning the description and arrays of an older format into those of the current one.

Released formats never change, so nothing here may use the declarations or the classes.
"""

from collections import Counter
from typing import Any

import numpy as np

from hashldl._base.types import Array

Arrays = dict[str, Array]

# Format 1 saved any attribute with a trailing underscore, and these are the ones that it set.
_FITTED_IN_1 = """
    C_ anchor_scores_ averager_ code_step_ codebook_ codes_ feature_names_in_ hyperplanes_ index_
    input_layer_ kernel_ label_names_ label_weights_ log_prior_ logits_ loss_ mean_ mean_logits_
    n_features_in_ n_iter_ n_labels_ n_nearest_ n_neighbors_ n_samples_fit_ objective_
    output_weights_ pooling_weights_ regression_ regressions_ rows_ shrinkage_
"""


def _fold_origin(averager: dict[str, Any], arrays: Arrays) -> None:
    """Format 1 measured the rows from an origin. A fit set 0, but a load kept any other."""
    origin, key = arrays.pop(averager.pop("origin")["array"]), averager["rows"]["array"]
    if origin.any():
        arrays[key] = np.add(arrays[key], origin, dtype=np.float64)


def _complete_predictor(name: str, fitted: dict[str, Any], arrays: Arrays) -> None:
    """Format 1 knew no weights, and changed no prediction after the model had made it."""

    def set_aside(values: Array) -> dict[str, str]:
        key = f"new {len(arrays)} {id(values)}"
        arrays[key] = values
        return {"array": key}

    fitted |= dict.fromkeys(["encoder_", "fence_", "recall_", "intervals_"])
    fitted |= {"n_repeats_": 0, "vote_correlation_": 1.0, "trust_": 1.0}
    fitted["left_out_rows_"] = set_aside(np.empty(0, np.int64))
    fitted["weight_units_"] = set_aside(np.ones(2))
    fitted.setdefault("mean_", None)
    if name in ("DBCLDL", "BCLDL"):
        fitted |= dict.fromkeys(["log_prior_", "pooling_weights_"])
    if name == "TwoStepLDL":
        fitted["log_prior_"] = set_aside(np.log(arrays[fitted["mean_"]["array"]] + 1e-9))
        fitted["regressions_"] = [{"kind": "kernel"} | each for each in fitted["regressions_"]]
        fitted["contributions_"] = {"kernel ridge": 1.0}
        fitted["contributions_"] |= dict.fromkeys(
            ["randomised trees", "boosted trees", "linear"], 0
        )
        fitted["narrowing_"] = None


def _split_vector_index(index: dict[str, Any]) -> None:
    """Format 1 had no cells: a fitted index always scanned all its codes."""
    scorer, blocks = index.pop("scorer"), index["rows"].pop("blocks")
    del index["rows"]["n_bits"]
    index["n_features"] = scorer and index["hasher"]["fitted"]["n_features_in_"]
    index["scan"] = scorer and {"scorer": scorer | {"max_error": None}, "blocks": blocks}
    index["cells"] = None


def _object_from_1(node: Any, arrays: Arrays, strays: dict[str, Any]) -> dict[str, Any]:
    """Return an object's fields, and move the attributes that users gave it to `strays`."""
    name, fitted = node["class"], node["state"].get("fitted", {}).get("dict", {})
    for attribute in set(fitted) - set(_FITTED_IN_1.split()):
        strays[attribute] = _annotation_from_1(fitted.pop(attribute), arrays)
    state = _field_from_1({"dict": node["state"]}, arrays, strays)
    if name == "EuclideanAverager":
        _fold_origin(state, arrays)
        state["weights"] = None
    if name == "CodeAverager":
        state |= dict.fromkeys(["weights", "twins"])
    if name == "TwoStepLDL":
        state["parameters"]["objective"] = "intersection"
    if "n_labels_" in fitted:
        _complete_predictor(name, state["fitted"], arrays)
    if name == "VectorIndex":
        state["hasher"]["class"] = node["state"]["hasher"]["class"]
        state["chooses_bits"] = False
        _split_vector_index(state)
    if name in ("HammingIndex", "VectorIndex"):
        state["rows"]["texts"] = None
    if name == "HammingIndex":
        state |= {key: state["rows"].pop(key) for key in ("n_bits", "blocks")}
    if name == "NeighborsTransformer":
        state["parameters"]["recall"] = 0.99
        if rows := state["fitted"].pop("rows_", None):
            state["fitted"]["exact_"] = {"rows": rows, "metric": state["parameters"]["metric"]}
    if fitted and name in ("DBCHash", "DBCLDL"):
        planes = state["fitted"]["hyperplanes_"]
        planes["kind"] = "reduced" if "reduction" in planes else "direct"
    if "fitted" in state:
        unset = ["feature_names_in_"]
        unset += ["exact_", "index_"] if name == "NeighborsTransformer" else []
        state["fitted"] = dict.fromkeys(unset) | state["fitted"] if fitted else None
    return state


def _field_from_1(node: Any, arrays: Arrays, strays: dict[str, Any]) -> Any:
    match node:
        case [*items] | {"objects": items}:
            return [_field_from_1(item, arrays, strays) for item in items]
        case {"dict": items}:
            return {key: _field_from_1(item, arrays, strays) for key, item in items.items()}
        case {"class": _}:
            return _object_from_1(node, arrays, strays)
    return node


def _annotation_from_1(node: Any, arrays: Arrays) -> Any:
    match node:
        case [*items]:
            return [_annotation_from_1(item, arrays) for item in items]
        case {"tuple": items}:
            return {"tuple": _annotation_from_1(items, arrays)}
        case {"dict": items}:
            return {"dict": {key: _annotation_from_1(item, arrays) for key, item in items.items()}}
        case {"objects": nested}:
            array = np.array(_annotation_from_1(nested, arrays), object)
            return {"items": array.ravel().tolist(), "shape": list(array.shape), "text": False}
        case {"class": name}:
            return {"class": name} | _object_from_1(node, arrays, {})
    return node


def _names_in(annotations: dict[str, Any], n_features: int | None) -> list[str] | None:
    """Format 1's command line kept an index's column names among the annotations."""
    names = annotations.get("columns")
    fits = isinstance(names, list) and len(names) == n_features
    return names if fits and all(isinstance(name, str) for name in names or ()) else None


def _told_apart(texts: list[bytes]) -> list[bytes]:
    """Format 1's text ids could repeat. The second "a" becomes "a#2", and so on."""
    taken, counts, distinct = set(texts), Counter[bytes](), []
    if len(taken) == len(texts):
        return texts
    for text in texts:
        counts[text] += 1
        name = text
        while counts[text] > 1 and name in taken:
            name = b"%s#%d" % (text, counts[text])
            counts[text] += name in taken
        taken.add(name)
        distinct.append(name)
    return distinct


def _adopt_text_ids(rows: dict[str, Any], annotations: dict[str, Any], arrays: Arrays) -> None:
    """Format 1's command line kept a text for each integer id from 0, among the annotations."""
    keys = annotations.pop("id_offsets")["array"], annotations.pop("id_text")["array"]
    starts, utf8 = arrays[keys[0]].tolist(), arrays[keys[1]].tobytes()
    ids = arrays.pop(rows["ids"]["array"]).tolist() if rows["ids"] else None
    if ids is None:
        # A count that no array bears out must not be believed.
        ids = range(min(rows["n_rows"], 8 * sum(array.nbytes for array in arrays.values())))
    # A row that was added from Python has no text, and was shown by its number.
    texts = _told_apart(
        [utf8[starts[i] : starts[i + 1]] if 0 <= i < len(starts) - 1 else b"%d" % i for i in ids]
    )
    arrays[keys[0]] = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    arrays[keys[1]] = np.frombuffer(b"".join(texts), np.uint8)
    rows["texts"] = {"offsets": {"array": keys[0]}, "utf8": {"array": keys[1]}}
    rows["ids"], rows["next_id"] = None, rows["n_rows"]


def _from_1(description: Any, arrays: Arrays) -> Any:
    """Format 1 named the class of every nested object, and tagged every dict."""
    strays: dict[str, Any] = {}
    fields = _object_from_1(description, arrays, strays)
    annotations = _annotation_from_1(description.get("annotations", {"dict": {}}), arrays)
    annotations["dict"] = strays | annotations["dict"]
    if description["class"] == "VectorIndex" and fields["feature_names"] is None:
        fields["feature_names"] = _names_in(annotations["dict"], fields["n_features"])
    if "rows" in fields and {"id_offsets", "id_text"} <= annotations["dict"].keys():
        _adopt_text_ids(fields["rows"], annotations["dict"], arrays)
    return {"class": description["class"], **fields, "annotations": annotations}


_STEPS = [_from_1]


def migrate(version: int, description: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    arrays = dict(arrays)
    for step in _STEPS[version - 1 :]:
        description = step(description, arrays)
    return description, arrays
