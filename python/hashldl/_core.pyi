from collections.abc import Callable, Sequence
from typing import Any

from hashldl._base.types import Array, Codes

MAX_BITS: int
MAX_ROWS: int

def set_blas_busy(is_busy: bool, /) -> None: ...
def simd_level() -> str: ...
def supported_simd_levels() -> list[str]: ...
def set_simd_level(name: str, /) -> None: ...

# Whole arrays

def in_c_order(X: Array, /) -> Array: ...
def pack(values: Array, /) -> Codes | None: ...
def mirror_bytes(data: Array, flipped: int, /) -> Array: ...

# Searching

class Texts:
    def __init__(self, offsets: Array, utf8: Array, /) -> None: ...
    @staticmethod
    def of(strings: tuple[Any, ...], /) -> Texts: ...
    def __len__(self) -> int: ...
    def take(self, places: Array, /) -> Array: ...
    def arrays(self) -> tuple[Array, Array]: ...

class Searchable:
    @property
    def contents(self) -> Contents: ...
    def __len__(self) -> int: ...

LARGEST_IN_FRAME: float
MARGIN_NARROWING: float
PAIR_BITS: int

class Centres:
    def __init__(
        self,
        mean: Array,
        scale: float,
        centres: Array,
        stretches: Array,
        districts: Centres | None,
        sizes: list[int],
        n_homes: int,
        /,
    ) -> None: ...
    def gather(self, X: Array, n_threads: int, /) -> tuple[Array, Array, Array]: ...
    def place(self, X: Array, n_copies: int, n_threads: int, /) -> tuple[Array, Array]: ...

class CellModel:
    def __init__(
        self, centres: Centres, components: Array, by_product: bool, n_copies: int, /
    ) -> None: ...

class CellEncoder:
    def __init__(self, model: CellModel, /) -> None: ...
    def appended(
        self, cells: Cells, contents: Contents, by_angle: bool, n_threads: int, /
    ) -> Cells: ...

class Cells:
    n_rows: int
    def __init__(self, model: CellModel, sizes: Array, radii: Array, words: Array, /) -> None: ...
    def saved(self) -> tuple[Array, Array, Array]: ...

class Contents:
    n_features: int  # 0 without vectors.
    vector_type: Any
    cells: Any
    def __init__(
        self,
        n_rows: int = 0,
        ids: Array | None = None,
        next_id: int = 0,
        texts: Texts | None = None,
    ) -> None: ...
    def with_codes(
        self, n_bits: int, by_bytes: bool = False, blocks: Sequence[Codes] = ()
    ) -> Contents: ...
    def with_vectors(self, n_features: int, segments: Sequence[Array] = ()) -> Contents: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_present(self) -> int: ...
    @property
    def next_id(self) -> int: ...
    @property
    def ids(self) -> Array | None: ...
    def blocks(self) -> list[Codes]: ...
    def segments(self) -> list[Array] | None: ...
    def present_rows(self) -> Array: ...
    @property
    def texts(self) -> Texts | None: ...
    def present_among(self, ids: Array | Texts, /) -> Array: ...
    def check_new(self, count: int, ids: Array | Texts | None, /) -> None: ...
    def added(
        self,
        codes: Codes | None,
        ids: Array | Texts | None,
        n_threads: int,
        vectors: Array | None = None,
        copy: bool = True,
    ) -> tuple[Contents, Array]: ...
    def without(self, ids: Array | Texts, /) -> Contents: ...
    def compacted(self) -> Contents: ...
    def searchable(self, allowed: Array | Texts | None = None) -> Searchable: ...
    def searchable_where(self, flags: Array, /) -> Searchable: ...
    def rows_of(self, ids: Array | Texts, /) -> Array: ...
    def read_codes(self, rows: Array, /) -> Codes: ...
    def read_vectors(self, rows: Array, /) -> Array: ...
    def ids_only(self) -> Contents: ...
    def vectors_only(self) -> Contents: ...
    def with_records(self, n_bits: int, records: Codes, /) -> Contents: ...
    def with_cells(self, cells: Cells, /) -> Contents: ...

_Weighted = tuple[Array, Array, float]

def nearest_codes(
    index: Searchable, queries: Codes, jaccard: bool, k: int, n_threads: int, /
) -> tuple[Array, Array]: ...
def codes_within(
    index: Searchable,
    queries: Codes,
    jaccard: bool,
    radius: float,
    k: int,
    most: int,
    n_threads: int,
    /,
) -> tuple[list[Array], list[Array]]: ...
def nearest_vectors(
    index: Searchable, queries: Array, metric: str, k: int, n_threads: int, /
) -> tuple[Array, Array, bool]: ...
def vectors_within(
    index: Searchable,
    queries: Array,
    metric: str,
    radius: float,
    k: int,
    most: int,
    n_threads: int,
    /,
) -> tuple[list[Array], list[Array]]: ...
def nearest_in_cells(
    index: Searchable,
    queries: Array,
    metric: str,
    k: int,
    effort: tuple[float, ...],
    fixed_depth: int | None,
    n_threads: int,
    /,
) -> tuple[Array, Array, Array]: ...
def nearest_rows(
    base: Array, queries: Array, metric: str, k: int, n_threads: int, /
) -> tuple[Array, Array, bool]: ...
def best_scores(
    index: Searchable, weighted: _Weighted, k: int, n_threads: int, /
) -> tuple[Array, Array]: ...
def best_reranked(
    index: Searchable,
    weighted: _Weighted,
    queries: Array,
    metric: str,
    k: int,
    depth: int,
    n_threads: int,
    /,
) -> tuple[Array, Array]: ...
def shortcut_rows(index: Searchable, /) -> tuple[int, int]: ...
def numbered(index: Searchable, /) -> tuple[Searchable, Contents, Array]: ...

class Duplicates:
    def __init__(
        self,
        index: Searchable,
        metric: str,
        radius: float,
        sketches: tuple[Array, float] | None,
        listing: tuple[Array, Array, Array] | None,
        /,
    ) -> None: ...
    def pairs(
        self, most: int, n_threads: int, progress: Callable[[float], object] | None, /
    ) -> tuple[Array, Array, Array]: ...
    def groups(
        self, method: str, n_threads: int, progress: Callable[[float], object] | None, /
    ) -> tuple[Array, Array, Array]: ...

class Groups:
    group_of_row: Array
    first_rows: Array
    sizes: Array
    def __init__(self, rows: Codes, /) -> None: ...

class BoxedCodes:
    def __init__(self, distinct: Contents, /) -> None: ...
    def share_scanned(self, k: int, /) -> float: ...

class Averager:
    width: int
    def __init__(self, groups: Groups, values: Array, /) -> None: ...
    def average(self, hits: Array, k: int, /) -> tuple[Array, Array]: ...
    def average_nearest(
        self,
        distinct: Contents,
        boxes: BoxedCodes | None,
        queries: Codes,
        ks: Sequence[int],
        own: Sequence[int] | None,
        n_threads: int,
        /,
    ) -> Array: ...

class SignSearch:
    def __init__(self, couplings: Array, /) -> None: ...
    def best_signs(
        self, targets: Array, n_sweeps: int, n_steps: int, n_threads: int, /
    ) -> Array: ...

# The sign pass

class Weights:
    def __init__(self, values: Array, /) -> None: ...

class Expander:
    def __init__(self, mean: Array, scale: Array, label_mean: Array, /) -> None: ...
    def weighted(self, row_weights: Array | None, /) -> Expander: ...
    def expand32(self, X: Array, D: Array | None, /) -> Array: ...
    def expand64(self, X: Array, D: Array | None, /) -> Array: ...
    def gram32(self, X: Array, D: Array | None, n_threads: int, /) -> Array: ...
    def encode(self, X: Array, weights: Weights, n_threads: int, /) -> Codes | None: ...
    def project(self, X: Array, weights: Weights, n_threads: int, /) -> Array | None: ...
    def sum_set_rows(
        self, X: Array, D: Array | None, codes: Codes, n_bits: int, n_threads: int, /
    ) -> Array: ...
    def update_signs(
        self, X: Array, D: Array | None, weights: Weights, codes: Codes, n_threads: int
    ) -> tuple[Array, int]: ...

def summarise_columns(X: Array, n_threads: int, /) -> Array: ...

# Activations

def gaussian(
    distances: Array, offsets: Array | None, width: float, multiscale: bool, out: Array
) -> None: ...
def add_gaussian_sums(
    points: Array,
    squares: Array,
    anchors: Weights,
    width: float,
    multiscale: bool,
    coefficients: Weights,
    sums: Array,
    n_threads: int,
) -> None: ...
def softmax(logits: Array) -> None: ...
def pool_means(
    means: Array, prior: Array, shrinkage: float, log_prior: Array, weights: Array, floor: float
) -> None: ...
def leaves_range(row: Array, edges: Array, /) -> bool: ...

class HiddenLayer:
    def __init__(
        self, label_inputs: Array, label_weights: Array, outputs: Array, log_prior: Array, /
    ) -> None: ...
    def logits(self, drives: Array, /) -> Array: ...
    def slopes(self, drives: Array, D: Array) -> Array: ...

# The graph hashers' passes

COLUMN_MULTIPLE: int

def signed_sum(
    values: Array, scales: Array, direction: Array, threshold: float, n_threads: int, /
) -> tuple[Array, int]: ...
def update_graph_codes(
    anchors: Array,
    weights: Array,
    anchor_scores: Array,
    row_scores: Array | None,
    codes: Codes,
    sums: Array | None,
    n_threads: int,
) -> int: ...

class Bins:
    def __init__(self, X: Array, edges: Array) -> None: ...
    def forest(
        self,
        labels: Array,
        weights: Array,
        held_out: Array,
        n_trees: int,
        n_tries: int,
        min_weight: float,
        seed: int,
    ) -> tuple[Array, Array, Array]: ...
    def boosted(
        self,
        labels: Array,
        weights: Array,
        held_out: Array,
        prior: Array,
        max_rounds: int,
        patience: int,
        max_leaves: int,
        rate: float,
        ridge: float,
        min_weight: float,
        column_share: float,
        seed: int,
    ) -> tuple[Array, Array, Array]: ...

class TreeSums:
    def __init__(
        self, roots: Array, columns: Array, thresholds: Array, lefts: Array, values: Array
    ) -> None: ...
    def sum(self, X: Array, n_threads: int) -> Array: ...
