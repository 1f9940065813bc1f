"""One encoding for each kind of column. Each takes an Arrow array, and gives `width` features."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from hashldl._base.matrices import MISSING
from hashldl._base.types import Array
from hashldl._base.validation import RowError
from hashldl._saving.storage import Storable

_LARGEST = 1e30
_FEW_LEVELS, _MAX_LEVELS = 32, 1 << 15
_MAX_TERMS, _MIN_TEXTS_TO_PRUNE = 1 << 15, 50
_GLANCED_CELLS = 5000
_DAY = 86_400e6
# Saved models rely on these: words and their pairs, and pieces of words.
_ANALYSES: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]"},
    "pieces": {"ngram_range": (2, 4), "analyzer": "char_wb"},
}


def _strings(values: Any) -> Any:
    return pc.utf8_trim_whitespace(values.cast(pa.large_string())).fill_null("")


def _is_string(values: Any) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view())


def _parsed(values: Any, parse: Callable[[Any], Any], kind: str) -> Any:
    """Parse strings, of which some may say "missing". An error names the first faulty row."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_string(values):
        values = _strings(values)
        values = pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(MISSING)), None, values)
    if values.null_count == len(values):
        values = pa.nulls(len(values))
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return parse(values)
    good, bad = 0, len(values)
    while bad - good > 1:
        try:
            parse(values[: (middle := (good + bad) // 2)])
            good = middle
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            bad = middle
    raise RowError(f"{str(values[good])[:60]!r} is not {kind}, in ", good, "")


def _to_floats(values: Any) -> Array:
    if _is_string(values):
        values = pc.replace_substring_regex(values, "(?i)^true$", "1")
        values = pc.replace_substring_regex(values, "(?i)^false$", "0")
    elif pa.types.is_duration(values.type):
        values = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
    elif pa.types.is_time(values.type):
        values = values.cast(pa.time64("us"), safe=False).cast(pa.int64())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_numbers(values: Any) -> Array:
    """Return a matrix with NaN for what is missing. It has one column, unless cells are vectors."""
    if not hasattr(values, "value_lengths"):
        block = _parsed(values, _to_floats, "a number")[:, None]
    else:
        lengths = values.value_lengths().fill_null(0).to_numpy()
        width = lengths.max(initial=1)
        if (is_odd := (lengths != width) & (lengths > 0)).any():
            raise RowError(f"vectors have {width} values, but not in ", is_odd.argmax(), "")
        block = np.full((len(values), width), np.nan)
        block[lengths > 0] = _parsed(values.flatten(), _to_floats, "a number").reshape(-1, width)
    if (is_infinite := np.isinf(block).any(axis=1)).any():
        raise RowError("there is infinity in ", is_infinite.argmax(), "")
    return block


def _to_microseconds(values: Any) -> Array:
    if _is_string(values):
        has_zone = pc.any(pc.match_substring_regex(values, r":\d\d.*[-+Z]")).as_py()
        values = values.cast(pa.timestamp("us", "UTC" if has_zone else None))
    elif not (pa.types.is_temporal(values.type) or pa.types.is_null(values.type)):
        raise pa.ArrowInvalid("a number has no unit")
    return _to_floats(values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()))


def _calendar(values: Any) -> Array:
    """Return the time in days, and the day of the year, of the month and of the week, and hour."""
    days = _parsed(values, _to_microseconds, "a date such as 2024-12-31") / _DAY
    dates = np.floor(np.nan_to_num(days)).astype(np.int64).astype("datetime64[D]")
    within = [(dates - dates.astype(f"datetime64[{unit}]")).astype(float) for unit in "YM"]
    parts = np.column_stack([days, *within, (np.floor(days) + 3) % 7, days % 1 * 24])
    parts[np.isnan(days)] = np.nan
    return parts


class Numbers(Storable):
    """Values less their `medians`, in `scales`. Missing ones are 0, and flagged if some were."""

    kind, is_dense = "numbers", True
    _read = staticmethod(as_numbers)

    def __init__(self, medians: Array, scales: Array, flags_missing: bool) -> None:
        self.medians, self.scales, self.flags_missing = medians, scales, flags_missing
        self.width = len(medians) + flags_missing

    @classmethod
    def learn(cls, values: Any) -> Self:
        block = cls._read(values)
        known = block[~np.isnan(block).any(axis=1)]
        sample = known if len(known) else np.zeros((1, block.shape[1]))
        medians = np.quantile(sample, 0.5, axis=0, method="lower")
        # A vector's elements share one scale, which keeps its geometry.
        deviations = np.abs(sample - medians).reshape(-1, 1 if cls is Numbers else len(medians))
        scales = [np.quantile(x[x > 0], 0.68) if x.any() else 1.0 for x in deviations.T]
        return cls(medians, np.resize(scales, len(medians)), len(known) < len(block))

    def __call__(self, values: Any) -> Array:
        block = self._read(values)
        is_missing = np.isnan(block)
        if block.shape[1] != len(self.medians) and not is_missing.all():
            raise ValueError(f"cells have {block.shape[1]} values, not {len(self.medians)}")
        with np.errstate(over="ignore"):
            block = np.where(is_missing, 0, (block - self.medians) / self.scales)
        block = block.clip(-_LARGEST, _LARGEST)
        return np.column_stack([block, is_missing.any(axis=1)]) if self.flags_missing else block


class Dates(Numbers):
    kind = "dates"
    _read = staticmethod(_calendar)


class Categories(Storable):
    """A flag for each of the `levels`. Missing is the level "". Other levels set no flag."""

    kind, is_dense = "categories", False

    def __init__(self, levels: list[str]) -> None:
        self.levels, self.width = levels, len(levels)
        self._places = {level: place for place, level in enumerate(levels)}

    @classmethod
    def learn(cls, values: Any) -> Self:
        levels, counts = pc.value_counts(_strings(values)).flatten()
        counts = counts.to_numpy()
        # Among many levels, one that was seen once is as good as new.
        n_kept = len(counts) if len(counts) <= _FEW_LEVELS else np.count_nonzero(counts > 1)
        kept = np.argsort(-counts, kind="stable")[: min(n_kept, _MAX_LEVELS)]
        return cls(sorted(levels.take(kept).to_pylist()))

    def __call__(self, values: Any) -> Any:
        coded = _strings(values).dictionary_encode()
        known = [self._places.get(level, -1) for level in coded.dictionary.to_pylist()]
        places = np.array(known, np.int32)[coded.indices.to_numpy()]
        starts = np.append(0, (places >= 0).cumsum()).astype(np.int32)
        entries = np.ones(starts[-1], np.float32), places[places >= 0], starts
        return scipy.sparse.csr_array(entries, (len(values), self.width))


class Terms(Storable):
    """The TF-IDF of one analysis of a text."""

    def __init__(self, analysis: str, terms: list[str], idf: Array) -> None:
        self.analysis, self.terms, self.idf = analysis, terms, idf

    @staticmethod
    def _vectorizer(analysis: str, **more: Any) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **_ANALYSES[analysis], **more)

    @classmethod
    def learn(cls, analysis: str, texts: list[str]) -> Self | None:
        least = 2 if len(texts) >= _MIN_TEXTS_TO_PRUNE else 1
        vectorizer = cls._vectorizer(analysis, min_df=least, max_features=_MAX_TERMS)
        try:
            vectorizer.fit(texts)
        except ValueError:  # No term is repeated.
            return None
        terms = vectorizer.get_feature_names_out().tolist()
        return cls(analysis, terms, vectorizer.idf_.astype(np.float32))

    @cached_property
    def fitted(self) -> Any:
        vectorizer = self._vectorizer(self.analysis, vocabulary=self.terms)
        vectorizer.idf_ = np.array(self.idf)
        return vectorizer


class Text(Storable):
    kind, is_dense = "text", False

    def __init__(self, parts: list[Terms]) -> None:
        self.parts, self.width = parts, sum(len(part.terms) for part in parts)

    @classmethod
    def learn(cls, values: Any) -> Self:
        texts = pc.unique(_strings(values)).to_pylist()
        return cls([part for name in _ANALYSES if (part := Terms.learn(name, texts))])

    def __call__(self, values: Any) -> Any:
        if not (len(values) and self.parts):
            return scipy.sparse.csr_array((len(values), self.width), dtype=np.float32)
        coded = _strings(values).dictionary_encode()
        texts = coded.dictionary.to_pylist()
        blocks = [part.fitted.transform(texts) for part in self.parts]
        return scipy.sparse.hstack(blocks, "csr")[coded.indices.to_numpy()]


Column = Numbers | Categories | Text


def _is_prose(values: Any, is_alone: bool) -> bool:
    cells = [cell for cell in _strings(values[:_GLANCED_CELLS]).to_pylist() if cell]
    distinct = set(cells)
    # Some scripts put no spaces between their words.
    lengths = [len(cell.split()) if cell.isascii() else len(cell.encode()) / 7 for cell in distinct]
    n_words = sum(lengths) / max(1, len(lengths))
    if len(distinct) > _FEW_LEVELS and (is_alone or n_words >= 4):
        return n_words >= 4 or 2 * len(distinct) > len(cells)
    return n_words >= 1.9 and 2 * len(distinct) > len(cells)


def learn_column(values: Any, *, is_alone: bool) -> Column:
    """Choose an encoding by the column's type and, for strings, by what they hold."""
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return Dates.learn(values)
    if _is_string(values):
        for kind in (Numbers, Dates):
            with suppress(RowError):
                return kind.learn(values)
    elif not pa.types.is_dictionary(values.type):
        return Numbers.learn(values)
    return (Text if _is_prose(values, is_alone) else Categories).learn(values)
