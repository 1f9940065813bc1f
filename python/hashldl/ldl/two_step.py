"""Two-step LDL: a blend of learners, corrected by the Hamming neighbours of its prediction."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Literal

import numpy as np

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.limits import MAX_NARROW_FEATURES
from hashldl._base.matrices import CHUNK_VALUES, as_floats, is_sparse, row_slices
from hashldl._base.threads import for_each, one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import RowError, check_choice, check_integer, check_n_bits, owned
from hashldl._rows.training_set import Draw, TrainingSet, effective_share
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.kernel_features import MAX_ANCHORS
from hashldl.ldl._learner import Predictor, Targets
from hashldl.ldl._pooling import Opinions, fit_pooling, pool
from hashldl.ldl._step_one import LEARNERS, StepOne, narrowed
from hashldl.ldl.anchor_functions import KernelFunction
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.hamming_neighbors import HammingNeighborsLDL
from hashldl.ldl.held_out import HeldOut, HoldOut
from hashldl.ldl.logit_functions import Narrowing
from hashldl.metrics import kl_divergence

_SAMPLE_ROWS = 4096
_POOLING_ROWS = (300, 2000)
_POOLING_VALUES, _MORE_POOLING = 20_000, 5
_MAX_AUTO_NEIGHBORS = 500
# Fewer rows cannot show what to trust, so the training mean is used.
_MIN_POOLING_ROWS = 6
_DITHER = 0.5
_CHUNK_ROWS = 512
_OF_STEP_ONE = 2  # The opinions that need no neighbours come first.
_OF_DEGREES = 3  # Then comes the one that needs only their degrees.
# With so many rows the search must earn its time, and with so many labels the wider values must
# earn their time and memory: by these shares of the held-out KL.
_COSTLY_ROWS, _WORTH_A_SEARCH = 8192, 0.001
_COSTLY_LABELS, _WORTH_WIDE_VALUES = 128, 0.005

# Saved models rely on these two: the floors under logarithms, as a share of the prior and outright.
_PRIOR_FLOOR = 0.02
_TINY = 1e-9


def _blocks(values: Array, count: int) -> list[Array]:
    """Like `np.hsplit`, which is too slow for a single prediction."""
    width = values.shape[1] // count
    return [values[:, i * width : (i + 1) * width] for i in range(count)]


def _neighbor_values(D: Array, held_out: Array) -> Array:
    """Return what is averaged over neighbours: the degrees, their roots, and step 1's logits."""
    _, logits = _blocks(held_out, 2)
    # The averager takes no negative values, and the softmax ignores a shift of all labels.
    return np.hstack([D, np.sqrt(D), logits - logits.min()])


def _dithered(held_out: Array, sizes: Array, random: np.random.Generator) -> Array:
    """Add less noise than a mean over neighbours has, to hide each row's own labels.

    Among rows that are nearly alike, leave-one-out predictions differ only by what was left out.
    Their codes would sort the rows by their labels, and neighbours would seem never to err.
    """
    noise = random.random(held_out.shape, np.float32) - 0.5
    return held_out + noise * (_DITHER * np.sqrt(12) * sizes).astype(np.float32)


def _cut_cloud(points: Array, n_bits: int, random: np.random.Generator) -> Hyperplanes:
    """Draw hyperplanes through random points, weighing the degrees and the logits equally."""
    sizes = [np.linalg.norm(half) for half in np.hsplit(points.astype(np.float64), 2)]
    scale = np.repeat([1 / (size or 1) for size in sizes], points.shape[1] // 2)
    normals = random.standard_normal((points.shape[1], n_bits))
    through = points[random.integers(len(points), size=n_bits)] * scale
    # Slightly off the points themselves, whose bits would otherwise be left to rounding.
    offsets = np.einsum("ij,ji->i", through, normals) * random.uniform(0.99, 1.01, n_bits)
    return Hyperplanes(np.zeros_like(scale), scale, np.vstack([normals, -offsets]))


@with_parameters
class TwoStepLDL(HammingNeighborsLDL):
    """The most accurate model here. It tunes and calibrates itself, and predicts no exact zero.

    Step 1 blends kernel ridge regression, randomised trees, boosted trees and a linear model, by
    how well each predicts rows that it has not seen. Short trials skip those that would add
    nothing. Step 2 gives each training row the binary code of its held-out prediction. A query's
    prediction is encoded alike, and corrected by the true distributions of its Hamming neighbours:
    the rows for which step 1 said much the same. X may be dense, sparse, a raw table or texts.

    Parameters
    ----------
    n_bits : int
        Code length.
    n_neighbors : int or "auto"
        How many rows correct a prediction; rows tied at the last distance share the remaining
        weight. "auto" is twice the square root of the number of rows, up to 500.
    objective : "kl" or "intersection"
        "kl" gives calibrated probabilities. "intersection" gives sharper ones, which score better
        on that metric and overstate the likeliest labels.
    n_anchors : int
        The rows, at most 4,096, that span each kernel regression. More are slower, and more
        accurate on large sets. A set of up to twice as many rows, and at most 4,096, is solved
        exactly. Where trees do most of the work on a large set, 256 are used.
    random_state : int, RandomState or None
        Seeds the samples, the anchors and the hyperplanes.
    n_jobs : int or None
        Threads. None uses all the cores that the process may use. Results do not depend on it.
    verbose : bool
        Show the passes over large sets on standard error.

    Attributes
    ----------
    codes_ : uint64 array of shape (n_rows, n_words)
        The training rows' codes.
    n_neighbors_ : int
    contributions_ : dict
        Each learner's share of step 1's prediction. All are 0 if the training mean is predicted.
    pooling_weights_ : array of shape (5,)
        The weights of step 1's degrees and logits, the neighbours' mean and root mean, and the
        query's offset from its neighbours. All zeros means that the features showed no signal,
        and the training mean is predicted.

    Examples
    --------
    >>> from hashldl import TwoStepLDL, datasets
    >>> X, D = datasets.load("digits")
    >>> model = TwoStepLDL(random_state=0).fit(X[::2], D[::2])
    >>> model.score(X[1::2], D[1::2]) > 0.97
    True
    """

    takes_sparse = True
    fits_on_cluster = True
    holds_out_every_row = True
    _bears_heavy_tails = True
    _learns_from_terms = True

    n_bits: int = 256
    n_neighbors: int | Literal["auto"] = "auto"
    _: KW_ONLY
    objective: Literal["kl", "intersection"] = "kl"
    n_anchors: int = 2048
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _tunes_itself(self) -> bool:
        return True

    def _learn(self, data: TrainingSet) -> HoldOut:
        n_bits, n_threads = check_n_bits(self.n_bits), thread_count(self.n_jobs)
        check_choice("objective", self.objective, ("kl", "intersection"))
        n_rows, random = len(data), generator(self.random_state)
        automatic = int(2 * np.sqrt(n_rows / effective_share(data.weights)))
        automatic = min(automatic, max(1, n_rows // 4), _MAX_AUTO_NEIGHBORS)
        k = automatic if self._tunes_neighbors() else int(self.n_neighbors)
        self.n_neighbors_ = min(k, n_rows)
        self.narrowing_: Narrowing | None = None

        with one_blas_thread():
            if data.is_sparse and data.shape[1] > MAX_NARROW_FEATURES:
                self.narrowing_, data = narrowed(data, random, n_threads)
            elif data.is_sparse:
                data = data.select(np.arange(n_rows), as_floats)
            draw, targets = Draw(data, _SAMPLE_ROWS, random), Targets.of(data)
            blend = StepOne(
                data,
                targets,
                draw,
                check_integer("n_anchors", self.n_anchors, 1, MAX_ANCHORS),
                # An audit stands for ten fits, so it need not rest on the luck of one view.
                fewest_views=2 if self._is_auditing else 1,
                is_narrowed=self.narrowing_ is not None,
                random=random,
                n_threads=n_threads,
                verbose=self.verbose,
            ).fit()
            self.regressions_, held_out = blend.predictors, blend.held_out
            errors = (targets.values[draw.rows] - held_out[draw.rows]).std(axis=0)
            points = _dithered(held_out, errors / np.sqrt(automatic), random)
            self.hyperplanes_ = _cut_cloud(points[draw.rows], n_bits, random)
            codes = self.hyperplanes_.encode(points, n_threads)
            values = _neighbor_values(data.distributions, held_out)
            self.averager_ = CodeAverager(n_bits, codes, values, data.weights)
            count = np.clip(_POOLING_VALUES // self.n_labels_, *_POOLING_ROWS)
            # Beside trees the weights matter more, so their own noise must be less.
            count *= 1 if blend.draw is draw else _MORE_POOLING
            pooling = self._learn_pooling(data, *blend.draw.first(count), held_out)
        if self.n_labels_ > _COSTLY_LABELS and not self.pooling_weights_[_OF_DEGREES:].any():
            self.averager_ = CodeAverager(n_bits, codes, owned(data.distributions), data.weights)
        shares = blend.contributions if self.pooling_weights_.any() else {}
        self.contributions_ = {name: float(shares.get(name, 0)) for name in LEARNERS}

        def hold_out(count: int) -> HeldOut:
            if count < n_rows or len(pooling.rows) == n_rows:
                return pooling
            P, everyone = np.empty((n_rows, self.n_labels_)), np.arange(n_rows)
            for rows in row_slices(n_rows, 8 * self.n_labels_):
                opinions = self._held_out_opinions(data, everyone[rows], held_out)
                P[rows] = pool(self.log_prior_, opinions, self.pooling_weights_[: len(opinions)])
            return HeldOut(everyone, data.weights, P)

        return hold_out

    def _held_out_opinions(self, data: TrainingSet, rows: Array, held_out: Array) -> Array:
        k, n_threads = self.n_neighbors_, thread_count(self.n_jobs)
        if data.groups is None:
            means = self.averager_.average_others(self.codes_[rows], rows, [k], n_threads)[0]
        else:
            means = self.averager_.average_other_folds(rows, data.folds, k, n_threads)
        return self._opinions(held_out[rows], means)

    def _learn_pooling(
        self, data: TrainingSet, rows: Array, weights: Array | None, held_out: Array
    ) -> HeldOut:
        if len(rows) < _MIN_POOLING_ROWS:
            self.log_prior_, self.pooling_weights_ = np.log(self.mean_ + _TINY), np.zeros(5)
            return HeldOut(rows, weights, np.tile(self.mean_, (len(rows), 1)))
        values = self._held_out_opinions(data, rows, held_out)
        opinions = Opinions(
            values, data.distributions[rows], np.ones(len(rows)) if weights is None else weights
        )
        # Step 1 shows how these rows differ from all by chance.
        offsets = _blocks(held_out, 2)[0]
        chance = np.average(offsets[rows], 0, weights) - np.average(offsets, 0, data.weights)

        def of_first(count: int) -> tuple[Array, Array, Array]:
            few, sharpens = opinions._replace(values=values[:count]), self.objective != "kl"
            log_prior, earned = fit_pooling(few, self.mean_, self.mean_ + chance, sharpens=sharpens)
            return log_prior, np.pad(earned, (0, 5 - count)), pool(log_prior, few.values, earned)

        self.log_prior_, self.pooling_weights_, P = of_first(5)
        for count, tolerance in self._savings(len(data)):
            kl = partial(kl_divergence, opinions.D, sample_weight=weights)
            if kl((cheaper := of_first(count))[2]) <= (1 + tolerance) * kl(P):
                self.log_prior_, self.pooling_weights_, P = cheaper
                break
        return HeldOut(rows, weights, P)

    def _savings(self, n_rows: int) -> Iterator[tuple[int, float]]:
        """Yield numbers of opinions that cost less than all five, and the share each may lose."""
        if self.objective == "kl" and n_rows >= _COSTLY_ROWS:
            yield _OF_STEP_ONE, _WORTH_A_SEARCH
        if self.objective == "kl" and self.n_labels_ > _COSTLY_LABELS:
            yield _OF_DEGREES, _WORTH_WIDE_VALUES

    def _opinions(self, regressed: Array, neighbor_means: Array | None) -> Array:
        """Return up to five estimates of the logits, each relative to the training mean's."""
        floor = _PRIOR_FLOOR * self.mean_ + _TINY

        def as_logits(degrees: Array) -> Array:
            return np.log((degrees + floor) / (self.mean_ + floor))

        offsets, logits = _blocks(regressed, 2)
        opinions = [as_logits(np.maximum(self.mean_ + offsets, 0)), logits]
        if neighbor_means is not None:
            opinions.append(as_logits(neighbor_means[:, : self.n_labels_]))
        if neighbor_means is not None and neighbor_means.shape[1] > self.n_labels_:
            _, near_roots, near_logits = _blocks(neighbor_means, 3)
            # The mean of square roots lies nearer the median than the plain mean does.
            squares = np.square(near_roots)
            root_means = squares / np.einsum("ij->i", squares)[:, None]
            opinions += [as_logits(root_means), logits - near_logits]
        return np.array(opinions)

    def _regress(self, X: Array, functions: list[Predictor], n_threads: int) -> Array:
        if self.narrowing_ is not None:
            X = self.narrowing_(X)
        elif is_sparse(X):
            chunks = (as_floats(X[rows]) for rows in row_slices(*X.shape) or [slice(0)])
            return np.vstack([self._regress(chunk, functions, n_threads) for chunk in chunks])
        total = np.zeros((len(X), 2 * self.n_labels_))
        for function in functions:
            total += function(X, n_threads)
        return total

    def _encode(self, X: Array) -> Codes:
        return self._regress_and_encode(X)[1]

    def _regress_and_encode(self, X: Array) -> tuple[Array, Codes]:
        n_threads = thread_count(self.n_jobs)
        regressed = self._regress(X, self.regressions_, n_threads)
        return regressed, self.hyperplanes_.encode(regressed, n_threads)

    def _entries(self, X: Array, D: Array) -> tuple[Codes, Array]:
        held_out, codes = self._regress_and_encode(X)
        is_wide = self.averager_.distributions.shape[1] > self.n_labels_
        return codes, _neighbor_values(D, held_out) if is_wide else D

    def _functions_that_count(self) -> list[Predictor]:
        """Where only the degrees or only the logits are pooled, kernels can skip the others."""
        of_halves, of_neighbors = np.split(self.pooling_weights_ != 0, [_OF_STEP_ONE])
        if of_halves.all() or of_neighbors.any():
            return self.regressions_
        used = of_halves.repeat(self.n_labels_)
        return [f.times(used) if isinstance(f, KernelFunction) else f for f in self.regressions_]

    def _predict_rows(self, X: Array, functions: list[Predictor], n_threads: int) -> Array:
        regressed, means = self._regress(X, functions, n_threads), None
        if self.pooling_weights_[_OF_STEP_ONE:].any():
            codes = self.hyperplanes_.encode(regressed, n_threads)
            means = self.averager_.average(codes, self.n_neighbors_, n_threads)
        opinions = self._opinions(regressed, means)
        return pool(self.log_prior_, opinions, self.pooling_weights_[: len(opinions)])

    def _predict(self, X: Array) -> Array:
        n_rows, n_threads = X.shape[0], thread_count(self.n_jobs)
        chunks = row_slices(n_rows, max(8 * self.n_labels_, CHUNK_VALUES // _CHUNK_ROWS))
        if len(chunks) <= 1:
            return self._predict_rows(X, self.regressions_, n_threads)
        predictions, functions = np.empty((n_rows, self.n_labels_)), self._functions_that_count()

        # A thread for each chunk shares out NumPy's steps too.
        def predict(rows: slice) -> None:
            own_threads = max(1, n_threads // len(chunks))
            try:
                predictions[rows] = self._predict_rows(X[rows], functions, own_threads)
            except RowError as error:
                raise error.after(rows.start) from None

        for_each(predict, chunks, n_threads)
        return predictions
