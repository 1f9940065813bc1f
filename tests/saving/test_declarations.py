"""A load refuses a file whose checksums are true, but which has any one field wrong."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import hashldl
from hashldl._saving import container

FOLDER = Path(__file__).parents[1] / "saved" / f"version-{container.FORMAT_VERSION}"
every_file = pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.iterdir()))

# Nothing else in these files states the number of bits, of training rows or of near cells.
FREE_AXES = {
    *((name, "weights", 1) for name in ("LSH", "PCAH", "ITQ", "SGH", "LFH")),
    *((name, "anchor_scores_", 1) for name in ("AGH", "DGH")),
    ("AdditiveHash", "weights", 0),
    ("DBCHash", "weights", 1),
    ("DBCHash", "codes_", 0),
    ("VectorIndex-cells", "stretches", 0),
}
FREE_IN_PREDICTORS = {("left_out_rows_", 0), ("scores", 0)}


class Forgery:
    def __init__(self, name, folder):
        self.path = folder / "forged.hldl"
        _, self.description, self.arrays = container.read(
            FOLDER / f"{name}.hldl", mapped=False, verify=True
        )
        self.load()

    def load(self):
        container.write(self.path, self.description, self.arrays)
        return hashldl.load(self.path, mmap=True)

    def assert_refused(self, complaint):
        with pytest.raises(ValueError, match=f"holds an invalid object: .*{complaint}"):
            self.load()

    def slots(self, node=None, field=""):
        """Yield the container, key and field name of every declared value."""
        node = self.description if node is None else node
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            name = key if isinstance(key, str) else field
            if key not in ("annotations", "array"):
                yield node, key, name
                if isinstance(node[key], (dict, list)):
                    yield from self.slots(node[key], name)

    def array_slots(self):
        for node, key, name in self.slots():
            if isinstance(node[key], dict) and "array" in node[key]:
                yield node[key]["array"], name


@contextmanager
def replaced(node, key, value):
    old, node[key] = node[key], value
    yield
    node[key] = old


@every_file
def test_a_missing_or_unknown_field(name, tmp_path):
    file = Forgery(name, tmp_path)
    for node, key, _ in file.slots():
        if isinstance(node, dict):
            value = node.pop(key)
            file.assert_refused(key)
            node[key] = value
    for record in [file.description, *(node[key] for node, key, _ in file.slots())]:
        if isinstance(record, dict) and "array" not in record:
            record["extra_"] = 1
            file.assert_refused("unknown field 'extra_'")
            del record["extra_"]
    file.arrays["spare"] = np.zeros(1)
    file.assert_refused("spare")


@every_file
def test_a_wrong_type(name, tmp_path):
    file = Forgery(name, tmp_path)
    for node, key, field in file.slots():
        with replaced(
            node, key, 0.5 if isinstance(node[key], str) and node[key] != "auto" else "?"
        ):
            file.assert_refused(field)
    for key, field in file.array_slots():
        with replaced(file.arrays, key, np.zeros(file.arrays[key].shape, np.int16)):
            file.assert_refused(f"{field}.* not int16")


@every_file
def test_a_wrong_shape(name, tmp_path):
    file = Forgery(name, tmp_path)
    for key, field in file.array_slots():
        array = file.arrays[key]
        with replaced(file.arrays, key, array[None]):
            file.assert_refused(field)
        for axis in range(array.ndim):
            if (name, field, axis) not in FREE_AXES and (field, axis) not in FREE_IN_PREDICTORS:
                longer = np.concatenate([array, array.take([0], axis)], axis)
                with replaced(file.arrays, key, longer):
                    file.assert_refused("")
    for node, key, field in file.slots():
        if "names" in field and isinstance(node[key], list):
            with replaced(node, key, node[key][1:]):
                file.assert_refused(field)


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("DBCLDL", "n_neighbors_", 0),
        ("DBCLDL", "n_neighbors_", 61),
        ("DBCLDL", "n_neighbors_", True),
        ("DBCLDL", "shrinkage_", float("nan")),
        ("DBCLDL", "n_features_in_", 7),
        ("DBCLDL", "n_labels_", 4),
        ("DBCLDL", "kind", "reduced"),
        ("AGH", "n_nearest_", 61),
        ("SGH", "width", 0),
        ("NeighborsTransformer", "n_samples_fit_", 59),
        ("NeighborsTransformer", "n_neighbors", "auto"),
        ("NeighborsTransformer", "next_id", 59),
        ("NeighborsTransformer", "index_", None),
        ("HammingIndex", "metric", "cosine"),
        ("HammingIndex", "n_rows", 2**61),
        ("HammingIndex", "next_id", -1),
        ("VectorIndex", "metric", "inner_product"),
        ("VectorIndex", "bias_bits", 4),
        ("VectorIndex", "keep_vectors", False),
        ("VectorIndex", "scorer", None),
        ("VectorIndex", "vectors", []),
        ("VectorIndex", "fitted", None),
        ("VectorIndex", "n_bits", 11),
    ],
)
def test_a_wrong_value(name, field, value, tmp_path):
    file = Forgery(name, tmp_path)
    node = next(node for node, key, _ in file.slots() if key == field)
    node[field] = value
    with pytest.raises(ValueError, match=r"invalid object: (?!no field uses)"):
        file.load()


def test_weights_that_are_not_numbers(tmp_path):
    file = Forgery("LSH", tmp_path)
    for key, field in file.array_slots():
        with replaced(file.arrays, key, file.arrays[key] * np.nan):
            file.assert_refused(f"{field} must be from")
