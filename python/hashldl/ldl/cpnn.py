"""CPNN: a neural network that scores a row's features together with a label's index."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.estimator import generator, with_parameters
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import for_each, one_blas_thread, parallel_map, thread_count
from hashldl._base.types import Array, Seed
from hashldl._base.validation import check_integer
from hashldl._linalg.summation import add_up
from hashldl._linalg.whitening import whiten
from hashldl._rows.training_set import TrainingSet, effective_share, weighted, weights_at
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.ldl._pooling import softmax
from hashldl.ldl.base import LDLEstimator
from hashldl.ldl.held_out import HeldOut, HoldOut

_CHUNK_VALUES = 1 << 18
_HELD_OUT_SHARE = 10
_MIN_HELD_OUT_ROWS = 5
_PATIENCE = 15
_MIN_GAIN = 1e-4
_FIRST_STEP, _LARGEST_STEP, _GROWTH, _SHRINKAGE = 0.01, 0.05, 1.2, 0.5
_DECAY = 0.1
_MIN_BATCHED_ROWS, _BATCH_ROWS, _MAX_BATCHES = 3000, 128, 256
_RATE, _BATCHED_PATIENCE = 0.03, 4
_ROWS_PER_ITERATION, _MAX_ITERATIONS_PER_PASS = 1000, 12
_TINY = 1e-9


def _hidden_layer(label_weights: Array, outputs: Array, log_prior: Array) -> _core.HiddenLayer:
    arrays = np.linspace(-1, 1, len(log_prior)), label_weights, outputs, log_prior
    return _core.HiddenLayer(*(array.astype(np.float32) for array in arrays))


class _Rows(NamedTuple):
    """Rows to train or to judge on. A network's rows are its input, label and output weights."""

    inputs: Array
    D: Array
    weights: Array | None
    log_prior: Array
    n_threads: int

    def only(self, rows: Array) -> _Rows:
        weights = weights_at(self.weights, rows)
        return self._replace(inputs=self.inputs[rows], D=self.D[rows], weights=weights)

    def _total(self, network: Array, of_chunk: Callable[..., list[Any]]) -> list[Array]:
        layer = _hidden_layer(network[-2], network[-1], self.log_prior)

        def of_rows(rows: slice) -> list[Any]:
            inputs, weights = self.inputs[rows], weights_at(self.weights, rows)
            return of_chunk(layer, inputs, inputs @ network[:-2], self.D[rows], weights)

        chunks = row_slices(len(self.D), sum(network.shape) + self.D.shape[1], _CHUNK_VALUES)
        return add_up(parallel_map(of_rows, chunks, self.n_threads))

    def loss(self, network: Array) -> float:
        def of_chunk(
            layer: _core.HiddenLayer, inputs: Array, drives: Array, D: Array, weights: Array | None
        ) -> list[Any]:
            return [np.vdot(weighted(D, weights), np.log(softmax(layer.logits(drives))))]

        return -float(self._total(network, of_chunk)[0]) / len(self.D)

    def gradient(self, network: Array) -> Array:
        """Return the gradient of the summed cross-entropy."""

        def of_chunk(
            layer: _core.HiddenLayer, inputs: Array, drives: Array, D: Array, weights: Array | None
        ) -> list[Any]:
            if weights is not None:  # The slopes are linear in P - D.
                P = softmax(layer.logits(drives))
                D = P + weighted(D - P, weights)
            by_label_and_output = layer.slopes(drives, D)
            return [inputs.T @ drives, by_label_and_output]

        return np.vstack(self._total(network, of_chunk))


def _random_network(
    n_inputs: int, n_hidden: int, n_labels: int, random: np.random.Generator
) -> Array:
    """Spread the units' thresholds along the labels, so that they can tell labels apart."""
    network = random.normal(0, 0.1 / np.sqrt(n_inputs), (n_inputs + 2, n_hidden))
    network[-2] = random.uniform(0.5, 1.5, n_hidden) * min(n_labels, 8) * 0.7
    network[-3] = network[-2] * np.linspace(-1, 1, n_hidden)
    network[-1] = random.normal(0, 0.1, n_hidden)
    return network.astype(np.float32)


def _split(data: TrainingSet, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the rows to train on, and those to judge on: the same, if there are too few."""
    order, count = random.permutation(len(data)), len(data) // _HELD_OUT_SHARE
    if data.groups is not None:
        sizes = np.bincount(data.folds)
        is_training = data.folds[order] != np.argsort(sizes)[(len(sizes) - 1) // 2]
        return order[is_training], order[~is_training]
    return (order[count:], order[:count]) if count >= _MIN_HELD_OUT_ROWS else (order, order)


def _rprop(rows: _Rows, network: Array, decay: Array) -> Iterator[Array]:
    """Yield the network after each step. A weight's step grows while its gradient keeps sign."""
    steps, previous = np.full_like(network, _FIRST_STEP), np.zeros_like(network)
    while True:
        signs = np.sign(rows.gradient(network) + decay * network).astype(np.float32)
        agreement = signs * previous
        steps[agreement > 0] *= _GROWTH
        steps[agreement < 0] *= _SHRINKAGE
        steps.clip(1e-7, _LARGEST_STEP, out=steps)
        previous = signs * (agreement >= 0)
        network = network - steps * previous
        yield network


def _adam(
    rows: _Rows, network: Array, decay: Array, random: np.random.Generator
) -> Iterator[Array]:
    """Yield the mean network of each pass, which lacks most of the small batches' noise."""
    n_rows, n_steps = len(rows.D), 0
    slope, square = np.zeros_like(network), np.zeros_like(network)
    # The noise of all the inputs' steps adds up in a unit.
    rates = np.full((len(network), 1), _RATE, np.float32)
    rates[:-3] /= np.sqrt(len(network))
    size = max(_BATCH_ROWS, n_rows // _MAX_BATCHES)
    while True:
        total, batches = 0 * network, np.array_split(random.permutation(n_rows), n_rows // size)
        for batch in batches:
            gradient = rows.only(batch).gradient(network) / len(batch) + decay / n_rows * network
            slope += 0.1 * (gradient - slope)
            n_steps += 1
            square += max(0.01, 1 / n_steps) * (np.square(gradient) - square)
            network = network - rates * slope / (np.sqrt(square) + _TINY)
            total += network
        yield total / len(batches)


@with_parameters
class CPNN(LDLEstimator):
    """The conditional probability neural network (Geng, Yin & Zhou 2013).

    One hidden layer scores the features together with a label's index, and a softmax over the
    labels gives the distribution. It suits ordered labels, such as ages or ratings. RPROP trains
    it, or Adam on large sets, until the KL divergence on a held-out tenth stops falling.

    Parameters
    ----------
    n_hidden : int
    max_iter : int
        The most iterations. A pass of Adam counts as one for each 1,000 rows, up to 12.
    random_state : int, RandomState or None
        Seeds the starting weights and the held-out rows.

    Attributes
    ----------
    n_iter_ : int
        The passes over the rows.

    Examples
    --------
    >>> from hashldl import CPNN, datasets
    >>> X, D = datasets.load("digits")
    >>> CPNN(random_state=0).fit(X[::2], D[::2]).score(X[1::2], D[1::2]) > 0.8
    True
    """

    _finds_nonfinite = True

    n_hidden: int = 64
    _: KW_ONLY
    max_iter: int = 200
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _tunes_itself(self) -> bool:
        return True

    def _learn(self, data: TrainingSet) -> HoldOut:
        n_hidden = check_integer("n_hidden", self.n_hidden, 1, 65536)
        max_iter = check_integer("max_iter", self.max_iter)
        random, n_threads = generator(self.random_state), thread_count(self.n_jobs)
        halves = _split(data, random)
        self.log_prior_ = np.log(data.label_mean + _TINY)
        with one_blas_thread():
            whitening = whiten(data, None, n_threads)
            inputs = whitening.rows
            every = _Rows(inputs, data.distributions, data.weights, self.log_prior_, n_threads)
            training, judging = map(every.only, halves)
            network = _random_network(inputs.shape[1], n_hidden, self.n_labels_, random)
            # Inputs that a linear fit would penalise decay more. Bias and label weights are free.
            on_inputs = 1 + 2 * len(data) / self.n_labels_ * whitening.penalties[:-1]
            on_inputs += (
                1 / effective_share(data.weights) - 1
            )  # Uneven rows tell less than their sum.
            decay = _DECAY * np.append(on_inputs, [0, 0, 0.1])[:, None]

            if len(training.D) * effective_share(data.weights) < _MIN_BATCHED_ROWS:
                networks, patience = _rprop(training, network.copy(), decay), _PATIENCE
            else:
                networks = _adam(training, network.copy(), decay, random)
                worth = min(len(training.D) / _ROWS_PER_ITERATION, _MAX_ITERATIONS_PER_PASS)
                max_iter, patience = math.ceil(max_iter / worth), _BATCHED_PATIENCE
            network[-1] = 0  # The network to beat predicts the training mean.
            lowest, last_gain = judging.loss(network), 0
            for iteration in track(range(1, max_iter + 1), "Iterations", self.verbose):
                candidate, self.n_iter_ = next(networks), iteration
                loss = judging.loss(candidate)
                if loss < lowest - _MIN_GAIN:
                    lowest, network, last_gain = loss, candidate, iteration
                elif iteration >= last_gain + patience:
                    break
            self.input_layer_ = Hyperplanes(
                *whitening.centring, whitening.on_features(network[:-2])
            )
        self.label_weights_, self.output_weights_ = network[-2:].astype(np.float64)

        def hold_out(count: int) -> HeldOut:
            rows = halves[1][:count]
            return HeldOut(
                rows, weights_at(data.weights, rows), self._predict(data.take(rows).features)
            )

        # One fold has too few groups to set intervals by.
        return hold_out if data.groups is None else partial(self._cross_fit, data)

    def _predict(self, X: Array) -> Array:
        layer = _hidden_layer(self.label_weights_, self.output_weights_, self.log_prior_)
        n_threads, P = thread_count(self.n_jobs), np.empty((len(X), self.n_labels_))
        drives = self.input_layer_.project(X, n_threads)

        def fill(rows: slice) -> None:
            P[rows] = softmax(layer.logits(drives[rows]))

        for_each(
            fill, row_slices(len(X), self.n_labels_ + drives.shape[1], _CHUNK_VALUES), n_threads
        )
        return P
