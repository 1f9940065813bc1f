"""What a file holds for each public class. A change here is a change of the file format."""

from functools import partial
from typing import Any

import numpy as np

from hashldl import _core
from hashldl._base.limits import MAX_FEATURES, MAX_LABELS
from hashldl._saving.kinds import (
    Fields,
    Kind,
    ListOf,
    Maybe,
    Model,
    Numbers,
    OneOf,
    Record,
    Scalar,
    Sizes,
    UnbuiltModel,
    require,
)
from hashldl._saving.tables import AS_TARGETS, ENCODER, LARGEST, NARROWING, doubles, singles

BOOLEAN, INTEGER, NUMBER = Scalar(bool), Scalar(int), Scalar(int, float)
POSITIVE = Scalar(int, float, within=(5e-324, LARGEST))
AUTOMATIC = Scalar(int, float, "auto")
TRUTH = SEED = Maybe(Scalar(bool, int))
BITS = Scalar(int, within=(1, _core.MAX_BITS), counts="bits")
ITERATIONS = Scalar(int, within=(1, LARGEST), counts="iterations")
NEIGHBORS = Scalar(int, within=(1, "rows"))
SHARE = Scalar(int, float, within=(0, 1))
LABEL_MEAN = Numbers("float64", "labels", within=(0, 2))  # Rounding can take a mean past 1.

# `set_params` may have changed a parameter since the fit, so none states a length. Those that only
# `fit` uses have their ranges checked there.
PARAMETERS: dict[str, Kind] = {
    "C": AUTOMATIC,
    "alpha": AUTOMATIC,
    "beta": AUTOMATIC,
    "epsilon": NUMBER,
    "gamma": AUTOMATIC,
    "init": Scalar("i", "r"),
    "max_iter": INTEGER,
    "max_samples": Maybe(INTEGER),
    "metric": Scalar("euclidean", "cosine"),
    "mode": Scalar("distance", "connectivity"),
    "n_anchors": Maybe(INTEGER),
    "n_bits": Maybe(INTEGER),
    "n_hidden": INTEGER,
    "n_jobs": Maybe(INTEGER),
    "n_nearest": INTEGER,
    "n_neighbors": Scalar(int, "auto", within=(1, LARGEST)),
    "NeighborsTransformer.n_neighbors": Scalar(int, within=(1, LARGEST)),
    "n_refinements": INTEGER,
    "objective": Scalar("kl", "intersection"),
    "orthogonal": TRUTH,
    "random_state": SEED,
    "recall": Scalar(int, float, within=(5e-324, 1)),
    "rerank": Maybe(Scalar(int, within=(0, LARGEST))),
    "rho": NUMBER,
    "solver": Scalar("bfgs", "iis"),
    "tol": NUMBER,
    "verbose": TRUTH,
    "width": NUMBER,
}


def names(length: str) -> Kind:
    return ListOf(Scalar(str), length, partial(np.array, dtype=object))


def centring(length: str) -> dict[str, Kind]:
    return {"mean": doubles(length), "scale": Numbers("float64", length, within=(0, LARGEST))}


def model(
    name: str, parameters: str, rule: Any = None, first: Any = None, /, **fitted: Kind
) -> Model:
    features: dict[str, Kind] = (first or {}) | {
        # An encoder turns columns into features. Without one they are the same.
        "n_features_in_": Scalar(
            int, within=(1, MAX_FEATURES), counts="columns", or_else="features"
        ),
        "feature_names_in_": Maybe(names("columns"), vanishes=True),
    }
    kinds = {x: PARAMETERS.get(f"{name}.{x}", PARAMETERS[x]) for x in parameters.split()}
    return Model(name, Fields(kinds), Fields(features | fitted, rule))


def predictor(name: str, parameters: str, /, **fitted: Kind) -> Model:
    bounds = Numbers("float64", "2", "features", within=(-np.inf, np.inf))
    fence = Record(
        "ldl.fence.Fence", edges=bounds, limits=bounds, stand_ins=doubles("8", "features")
    )
    recall = Record(
        "ldl.held_out.Recall",
        keys=Numbers("uint64", "recalled"),
        rates=Numbers("float64", "recalled", "labels", within=(0, 2)),
        shares=Numbers("float64", "recalled", within=(0, 1)),
    )
    intervals = Record(
        "ldl.held_out.Intervals",
        scores=Numbers("float32", "scores", "labels", within=(0, LARGEST)),
        n_units=Scalar(int, within=(1, "scores")),
    )
    shared: dict[str, Kind] = {
        "n_labels_": Scalar(int, within=(1, MAX_LABELS), counts="labels"),
        "label_names_": Maybe(names("labels")),
        "mean_": Maybe(LABEL_MEAN, vanishes=True),
        "left_out_rows_": Numbers("int64", "_", within=(0, LARGEST)),
        "n_repeats_": Scalar(int, within=(0, LARGEST)),
        "vote_correlation_": SHARE,
        "weight_units_": Numbers("float64", "2", within=(5e-324, LARGEST)),
        "trust_": SHARE,
        "fence_": Maybe(fence),
        "recall_": Maybe(recall),
        "intervals_": Maybe(intervals),
    }
    encoder = {"encoder_": Maybe(ENCODER, vanishes=True)}
    return model(name, parameters, _predictor_agrees, encoder, **shared | fitted)


def _predictor_agrees(fitted: dict[str, Any], sizes: Sizes) -> None:
    is_pooled = fitted.get("pooling_weights_") is not None
    needs_mean = is_pooled or fitted["fence_"] is not None or fitted["trust_"] < 1
    require(fitted["mean_"] is not None or not needs_mean, "it lacks its mean_")
    require(not is_pooled or fitted["log_prior_"] is not None, "it lacks its log_prior_")


def hyperplanes(inputs: str, outputs: str, rule: Any = None) -> Record:
    weights = singles(f"{inputs}+1", outputs)
    return Record("hashing.hyperplanes.Hyperplanes", rule, **centring(inputs), weights=weights)


PLANES = hyperplanes("features", "bits")
CODEBOOK = Record(
    "hashing.codebook.Codebook", **centring("features"), weights=singles("bits+1", "features")
)
GAUSSIAN = Record(
    "kernel_features.GaussianKernel",
    **centring("features"),
    anchors=singles("anchors", "features"),
    width=POSITIVE,
)


def _inputs_are_features(fields: dict[str, Any], sizes: Sizes) -> None:
    require(sizes["inputs"] == sizes["features"], "the hyperplanes do not take every feature")


DBC_PLANES = OneOf(
    "kind",
    {
        "direct": hyperplanes("inputs", "bits", _inputs_are_features),
        "reduced": Record(
            "hashing.hyperplanes.ReducedHyperplanes",
            reduction=hyperplanes("features", "inputs"),
            planes=hyperplanes("inputs", "bits"),
        ),
    },
)
DBC: dict[str, Kind] = {
    "hyperplanes_": DBC_PLANES,
    "n_iter_": ITERATIONS,
    "objective_": Numbers("float64", "iterations"),
}
ANCHOR_GRAPH: dict[str, Kind] = {
    "kernel_": GAUSSIAN,
    "n_nearest_": Scalar(int, within=(1, "anchors")),
    "anchor_scores_": singles("anchors", "bits"),
}
RUN = "random_state n_jobs verbose"

HASHERS = [
    model("LSH", f"n_bits orthogonal {RUN}", hyperplanes_=PLANES),
    model("PCAH", "n_bits n_jobs verbose", hyperplanes_=PLANES),
    model(
        "ITQ",
        f"n_bits max_iter max_samples {RUN}",
        hyperplanes_=PLANES,
        n_iter_=ITERATIONS,
        loss_=Numbers("float64", "iterations"),
    ),
    model(
        "SGH",
        f"n_bits n_anchors rho n_refinements max_samples {RUN}",
        kernel_=GAUSSIAN,
        hyperplanes_=hyperplanes("anchors", "bits"),
    ),
    model("AGH", f"n_bits n_anchors n_nearest max_samples {RUN}", **ANCHOR_GRAPH),
    model(
        "DGH",
        f"n_bits init rho max_iter n_anchors n_nearest max_samples {RUN}",
        **ANCHOR_GRAPH,
        n_iter_=ITERATIONS,
        objective_=Numbers("float64", "iterations"),
    ),
    model(
        "LFH",
        f"n_bits beta max_iter {RUN}",
        hyperplanes_=PLANES,
        n_iter_=ITERATIONS,
        objective_=Numbers("float64", "iterations", "2"),
    ),
    model(
        "DBCHash",
        f"n_bits alpha beta gamma max_iter {RUN}",
        **DBC,
        codes_=Numbers("uint64", "_", "bits/64"),
    ),
    model(
        "AdditiveHash", f"n_bits max_iter max_samples {RUN}", codebook_=CODEBOOK, n_iter_=ITERATIONS
    ),
]


ROW_WEIGHTS = Maybe(Numbers("float64", "rows", within=(0, LARGEST)))


def _has_one_block_or_three(averager: dict[str, Any], sizes: Sizes) -> None:
    width, n_labels = averager["distributions"].shape[1], sizes["labels"]
    require(width in (n_labels, 3 * n_labels), "the rows' values do not match the labels")


def code_averager(values: str, rule: Any = None) -> Record:
    return Record(
        "ldl.averaging.CodeAverager",
        rule,
        n_bits=BITS,
        codes=Numbers("uint64", "rows", "bits/64"),
        distributions=Numbers("float64", "rows", values, within=(0, LARGEST)),
        weights=ROW_WEIGHTS,
        twins=Maybe(Numbers("int64", "rows")),
    )


HAMMING_NEIGHBORS: dict[str, Kind] = {
    "averager_": code_averager("labels"),
    "n_neighbors_": NEIGHBORS,
    "shrinkage_": SHARE,
    "log_prior_": Maybe(doubles("labels")),
    "pooling_weights_": Maybe(doubles("2")),
}


def kernel_function(outputs: str) -> Record:
    spread = Numbers("float64", "features", within=(0, np.inf))
    squash = Record("ldl.anchor_functions.Squash", centre=doubles("features"), spread=spread)
    return Record(
        "ldl.anchor_functions.KernelFunction",
        kernel=Record(
            "ldl.anchor_functions.AnchorKernel",
            base=GAUSSIAN,
            squash=Maybe(squash),
            multiscale=BOOLEAN,
        ),
        weights=doubles("anchors", outputs),
        bias=doubles(outputs),
    )


PREDICTORS = [
    predictor("TrainingMeanLDL", "", mean_=LABEL_MEAN),
    predictor(
        "KNeighborsLDL",
        "n_neighbors n_jobs",
        averager_=Record(
            "ldl.knn.EuclideanAverager",
            rows=Numbers("float32 float64", "rows", "features"),
            distributions=Numbers("float64", "rows", "labels", within=(0, LARGEST)),
            weights=ROW_WEIGHTS,
        ),
        n_neighbors_=NEIGHBORS,
    ),
    predictor(
        "DBCLDL",
        f"n_bits n_neighbors alpha beta gamma max_iter {RUN}",
        **DBC,
        code_step_=Maybe(
            Record(
                "hashing.labelled_planes.LabelledHyperplanes",
                **centring("inputs"),
                label_mean=LABEL_MEAN,
                weights=singles("inputs+1+2*labels", "bits"),
            )
        ),
        **HAMMING_NEIGHBORS,
    ),
    predictor(
        "BCLDL",
        f"n_bits n_neighbors alpha n_refinements {RUN}",
        hyperplanes_=PLANES,
        **HAMMING_NEIGHBORS,
    ),
    predictor(
        "TwoStepLDL",
        f"n_bits n_neighbors objective n_anchors {RUN}",
        mean_=LABEL_MEAN,
        contributions_=Fields(
            dict.fromkeys(["kernel ridge", "randomised trees", "boosted trees", "linear"], SHARE)
        ),
        narrowing_=Maybe(NARROWING),
        regressions_=ListOf(
            OneOf("kind", {"kernel": kernel_function("2*labels"), "logits": AS_TARGETS})
        ),
        hyperplanes_=hyperplanes("2*labels", "bits"),
        averager_=code_averager("_", _has_one_block_or_three),
        n_neighbors_=NEIGHBORS,
        log_prior_=doubles("labels"),
        pooling_weights_=doubles("5"),
    ),
    predictor(
        "MaxEntLDL",
        "solver alpha max_iter tol n_jobs",
        logits_=hyperplanes("features", "labels"),
        n_iter_=ITERATIONS,
    ),
    predictor(
        "CPNN",
        f"n_hidden max_iter {RUN}",
        input_layer_=hyperplanes("features", "hidden"),
        label_weights_=doubles("hidden"),
        output_weights_=doubles("hidden"),
        log_prior_=doubles("labels"),
        n_iter_=ITERATIONS,
    ),
    predictor(
        "LDSVR",
        "C epsilon width n_anchors max_iter tol random_state n_jobs",
        regression_=kernel_function("labels"),
        mean_logits_=doubles("labels"),
        C_=POSITIVE,
        n_iter_=ITERATIONS,
    ),
]

# The core checks the other offsets as it uses them, so that a mapped file opens at once.
TEXT_IDS = Fields(
    {"offsets": Numbers("int64", "rows+1"), "utf8": Numbers("uint8", "_")},
    lambda texts, sizes: require(
        texts["offsets"][[0, -1]].tolist() == [0, len(texts["utf8"])],
        "the text ids do not fill their bytes",
    ),
)
INDEX_ROWS = Fields(
    {
        "n_rows": Scalar(int, within=(0, _core.MAX_ROWS), counts="rows"),
        "ids": Maybe(Numbers("int64", "rows")),
        "next_id": Scalar(int, within=(0, 2**63)),
        "texts": Maybe(TEXT_IDS),
    },
    lambda rows, sizes: require(
        rows["ids"] is not None or rows["next_id"] >= rows["n_rows"], "next_id is already in use"
    ),
)
# The core checks the blocks' number and planes against the rows and bits.
BLOCKS = ListOf(Numbers("uint64", "_", "_", "8"))
HAMMING_INDEX = Record(
    "HammingIndex", metric=Scalar("hamming", "jaccard"), rows=INDEX_ROWS, n_bits=BITS, blocks=BLOCKS
)

UNBUILT_HASHER = UnbuiltModel("class", {hasher.name: hasher for hasher in HASHERS})
BIAS_BITS = Scalar(int, within=(4, 8), counts="bits of bias")
SCORER = Record(
    "index.scoring.Scorer",
    codebook=CODEBOOK,
    by_product=BOOLEAN,
    bias_bits=BIAS_BITS,
    mix=singles("3"),
    levels=Numbers("float32", "256", within=(-np.inf, np.inf)),
    max_error=Maybe(Scalar(float)),
)
RUNGS = Numbers("float64", "rungs", within=(0, LARGEST))
LEARNED_CELLS = Record(
    "index.growth.LearnedCells",
    lambda _, sizes: require(1 <= sizes["rungs"] <= 8, "the calibration has the wrong length"),
    coder=Record(
        "index.cell_coder.CellCoder",
        **centring("features"),
        centres=singles("cells", "features"),
        stretches=singles("near"),
        districts=Maybe(
            Record(
                "index.clustering.Districts",
                centres=singles("districts", "features"),
                stretches=singles("near_districts"),
                sizes=Numbers("uint32", "districts", "2"),
                n_homes=Scalar(int, within=(2, _core.MAX_ROWS)),
            )
        ),
        components=singles("bits", "features"),
        by_product=BOOLEAN,
        n_copies=Scalar(int, within=(1, 2)),
    ),
    calibration=Record(
        "index.calibration.Calibration",
        n_rows=Scalar(int, within=(1, _core.MAX_ROWS)),
        margins=Numbers("float64", "8", within=(0, 1e6)),
        usual_cells=Numbers("float64", "8", within=(1, _core.MAX_ROWS)),
        misses=RUNGS,
        costs=RUNGS,
        high_costs=RUNGS,
        strange=Scalar(float),
    ),
    n_learned_from=Scalar(int, within=(1, _core.MAX_ROWS)),
    first_cost=Scalar(float, within=(0, LARGEST)),
    n_unchecked=Scalar(int, within=(0, LARGEST)),
)


def _vector_index_agrees(index: dict[str, Any], sizes: Sizes) -> None:
    scan, cells, vectors = index["scan"], index["cells"], index["vectors"]
    if index["n_features"] is None:
        require(sizes["rows"] == 0 and not (scan or cells or vectors), "the rows have no width")
        return
    has_vectors = index["keep_vectors"] or not scan
    require(has_vectors == (vectors is not None), "keep_vectors belies the vectors")
    require(not cells or (index["keep_vectors"] and not scan), "it has the wrong kind of codes")
    if scan or cells:
        coder = scan["scorer"] if scan else cells["learned"].coder
        hasher = index["hasher"]
        require(cells or hasattr(hasher, "n_features_in_"), "the hasher is not fitted")
        is_as_asked = (cells and index["chooses_bits"]) or hasher.n_bits == sizes["bits"]
        require(is_as_asked, "the hasher's n_bits has changed since its fit")
        require(coder.by_product == (index["metric"] == "inner_product"), "the metrics differ")


VECTOR_INDEX = Record(
    "VectorIndex",
    _vector_index_agrees,
    metric=Scalar("euclidean", "cosine", "inner_product"),
    n_features=Maybe(Scalar(int, within=(1, MAX_FEATURES), counts="features")),
    feature_names=Maybe(ListOf(Scalar(str), "features")),
    hasher=UNBUILT_HASHER,
    bias_bits=BIAS_BITS,
    refits=BOOLEAN,
    chooses_bits=BOOLEAN,
    keep_vectors=BOOLEAN,
    random_state=SEED,
    rows=INDEX_ROWS,
    vectors=Maybe(ListOf(Numbers("uint8 float16 float32 float64", "_", "features"))),
    scan=Maybe(Fields({"scorer": SCORER, "blocks": BLOCKS})),
    cells=Maybe(
        Fields(
            {
                "learned": LEARNED_CELLS,
                "sizes": Numbers("uint32", "cells"),
                "radii": Numbers("float32", "cells", within=(0, LARGEST)),
                "words": Numbers("uint64", "_"),
            }
        )
    ),
)
TRANSFORMER = model(
    "NeighborsTransformer",
    "n_neighbors mode metric recall n_bits rerank random_state n_jobs",
    lambda fitted, sizes: require(
        (fitted["exact_"] is None) != (fitted["index_"] is None), "it needs either exact_ or index_"
    ),
    n_samples_fit_=Scalar(int, within=(1, _core.MAX_ROWS), counts="rows"),
    exact_=Maybe(
        Record(
            "index.transformer.ExactRows",
            rows=Numbers("float32 float64", "rows", "features"),
            metric=PARAMETERS["metric"],
        ),
        vanishes=True,
    ),
    index_=Maybe(VECTOR_INDEX, vanishes=True),
)

PUBLIC = OneOf(
    "class", {x.name: x for x in [*HASHERS, *PREDICTORS, HAMMING_INDEX, VECTOR_INDEX, TRANSFORMER]}
)
