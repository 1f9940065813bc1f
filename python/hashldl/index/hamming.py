"""Exact search among binary codes."""

from typing import Any, Literal, Self, get_args

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._base.validation import check_choice, check_integer, check_n_bits, check_number
from hashldl.codes import check_codes
from hashldl.index.base import GroupMethod, Index, check_cap, groups_among, merged, pairs_among
from hashldl.index.ids import added_ids, check_ids, from_saved_ids, saved_ids, with_ids

CodeMetric = Literal["hamming", "jaccard", "tanimoto"]


class HammingIndex(Index):
    """Exact nearest-neighbour search among packed binary codes.

    Results are ordered by distance, then by order of insertion. Any number of threads may search
    while others add or remove; a search sees each change whole or not at all.

    Parameters
    ----------
    n_bits : int
        Code length, from 1 to 65,536.
    metric : {"hamming", "jaccard", "tanimoto"}
        Hamming distances count differing bits, as int32. Jaccard distances divide that by the
        number of bits set in either code, as float64; two empty codes are 0 apart. "tanimoto" is
        another name for "jaccard": the distance is 1 minus the Tanimoto similarity.

    Examples
    --------
    >>> from hashldl import HammingIndex, codes
    >>> index = HammingIndex(n_bits=4)
    >>> index.add(codes.pack([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]]), ids=[10, 20, 30])
    array([10, 20, 30])
    >>> index.search(codes.pack([[1, 0, 0, 0]]), k=2)
    (array([[0, 1]], dtype=int32), array([[20, 10]]))
    """

    def __init__(self, n_bits: int, metric: CodeMetric = "hamming") -> None:
        self._n_bits = check_n_bits(n_bits)
        self._jaccard = check_choice("metric", metric, get_args(CodeMetric)) != "hamming"
        super().__init__(_core.Contents().with_codes(self._n_bits))

    @property
    def n_bits(self) -> int:
        """The code length."""
        return self._n_bits

    @property
    def metric(self) -> str:
        """The distance that searches use."""
        return "jaccard" if self._jaccard else "hamming"

    def add(
        self,
        codes: MatrixLike,
        ids: MatrixLike | None = None,
        n_jobs: int | None = None,
        *,
        replace: bool = False,
    ) -> Array:
        """Add packed codes, and return their ids.

        Automatic ids count up from one past the largest id ever used. Your own are all int64
        values or all text. One that is given twice raises and adds nothing, and so does one that
        is in the index, unless you `replace`: its old row then goes as the new one comes, in one
        step. The new row is the latest in the order of insertion.
        """
        codes = check_codes(codes, self._n_bits)
        given = None if ids is None else check_ids(ids)
        n_threads = thread_count(n_jobs)
        with self._changing:
            contents = self._ready_for(given, len(codes), replace)
            contents, new_ids = contents.added(codes, given, n_threads)
            self._publish(contents)
        return added_ids(ids, given, new_ids)

    def get(self, ids: MatrixLike) -> Codes:
        """Return the codes that have these ids. An id that is not there raises KeyError."""
        contents, rows = self._rows_of(ids)
        return contents.read_codes(rows)

    def search(
        self,
        queries: MatrixLike,
        k: int = 10,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Array, Array]:
        """Find the k nearest codes of each query.

        Parameters
        ----------
        queries : uint64 array of shape (n_queries, n_words)
        k : int
        allow : ids, or a boolean for each of `ids`, optional
            Return only these. Ids that are not in the index are ignored.
        n_jobs : int, optional
            Threads. None uses all the cores that the process may use, where that gains.

        Returns
        -------
        distances, ids : arrays of shape (n_queries, k)
            With fewer than k candidates the arrays are narrower; there is no filler.
        """
        rows = self._searchable(allow)
        found = _core.nearest_codes(
            rows,
            check_codes(queries, self._n_bits, "queries"),
            self._jaccard,
            min(check_integer("k", k), _core.MAX_ROWS),
            thread_count(n_jobs),
        )
        return with_ids(rows, *found)

    def radius_search(
        self,
        queries: MatrixLike,
        radius: float,
        max_results: int | None = None,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[list[Array], list[Array]]:
        """Find the codes at most `radius` from each query, nearest first.

        `max_results` keeps only that many of the nearest for each query. `allow` and `n_jobs` are
        as in `search`.

        Returns
        -------
        distances, ids : lists with one array for each query
        """
        rows = self._searchable(allow)
        found = _core.codes_within(
            rows,
            check_codes(queries, self._n_bits, "queries"),
            self._jaccard,
            check_number("radius", radius, allow_zero=True),
            check_cap(max_results),
            max_hits(),
            thread_count(n_jobs),
        )
        return with_ids(rows, *found)

    def pairs(
        self, radius: float, *, allow: MatrixLike | None = None, n_jobs: int | None = None
    ) -> tuple[Array, Array, Array]:
        """Find every pair of rows at most `radius` apart. `allow` and `n_jobs` are as in `search`.

        Returns
        -------
        first, second, distances : flat arrays
            Each pair comes once, with the id of the row that was added earlier in `first`. Pairs
            are ordered by their first row, then by their second.
        """
        return pairs_among(self._searchable(allow), self.metric, radius, n_jobs)

    def groups(
        self,
        radius: float,
        method: GroupMethod = "leader",
        *,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Array, Array]:
        """Group the rows that are at most `radius` apart, each group under one of its rows.

        Parameters
        ----------
        radius : float
        method : {"leader", "components", "butina"}
            "leader" keeps a row unless an earlier kept row is within the radius. "butina" does the
            same from the rows with the most neighbours down, as RDKit does. "components" joins all
            rows that a chain of close pairs links, however far apart its ends are.
        allow, n_jobs
            As in `search`.

        Returns
        -------
        ids, leaders : flat arrays
            Each row's id, in order of insertion, and its leader's. ``ids[ids == leaders]`` are the
            rows to keep.

        Examples
        --------
        >>> from hashldl import HammingIndex, codes
        >>> index = HammingIndex(n_bits=3)
        >>> _ = index.add(codes.pack([[0, 0, 0], [0, 0, 1], [0, 1, 1]]), ids=["a", "b", "c"])
        >>> index.groups(radius=1)[1].tolist(), index.groups(1, "components")[1].tolist()
        (['a', 'a', 'c'], ['a', 'a', 'a'])
        """
        return groups_among(self._searchable(allow), self.metric, radius, method, n_jobs)

    def __sizeof__(self) -> int:
        # Dask goes by this when it chooses whether to move a shard or the queries.
        return sum(blocks.nbytes for blocks in self._contents.blocks()) + super().__sizeof__()

    def __repr__(self) -> str:
        return f"<HammingIndex of {len(self):,} codes: n_bits={self._n_bits}, {self.metric}>"

    def saved_state(self) -> dict[str, Any]:
        contents = self._contents.compacted()
        codes = {"n_bits": self._n_bits, "blocks": merged(contents.blocks())}
        return {"metric": self.metric, "rows": saved_ids(contents), **codes}

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        index = cls(state["n_bits"], state["metric"])
        ids = from_saved_ids(state["rows"])
        index._contents = ids.with_codes(state["n_bits"], blocks=state["blocks"])
        return index
