"""Learning additive codes. Only very wide rows wait for scikit-learn to be imported."""

from typing import NamedTuple

import numpy as np

from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread
from hashldl._base.types import Array, Codes
from hashldl._base.validation import check_finite, check_integer
from hashldl._linalg.centring import find_centring
from hashldl._rows.sampling import sample_rows
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import pack
from hashldl.hashing.codebook import MAX_CODEBOOK_BITS, Codebook, least_squares, without_outliers

USUAL_ROUNDS, USUAL_SAMPLES = 20, 32_768
_BATCH_ROWS = 8192
_SPARE_AXES = 64
# Plain alternation creeps, so the weights keep moving the way that they have been.
_MOMENTUM, _STRIDE = 0.8, 1.5


class Schedule(NamedTuple):
    """Rounds of alternating. Each encodes by sweeps of annealing and then steps of tabu search."""

    n_rounds: int
    n_sweeps: int = 10
    n_steps: int = 40


def _leading_axes(Z: Array, count: int, random: np.random.Generator) -> Array:
    count = min(count, len(Z), Z.shape[1])
    if Z.shape[1] <= 3 * count:
        axes = np.linalg.eigh((Z.T @ Z).astype(np.float64)).eigenvectors
        return axes[:, ::-1][:, :count].astype(np.float32)
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(Z, count, n_iter=3, random_state=int(random.integers(2**31)))[2].T


def _greedy_codes(Y: Array, n_bits: int) -> Codes:
    """Give each bit in turn to the axis with the most variance left."""
    residuals = Y.T.copy()
    variances = np.square(residuals).sum(axis=1)
    bits = np.empty((n_bits, len(Y)), bool)
    for bit in bits:
        axis = variances.argmax()
        residual = residuals[axis]
        np.greater(residual, 0, out=bit)
        residual -= np.where(bit, 1, -1) * np.abs(residual).mean()
        variances[axis] = residual @ residual
    return pack(bits.T)


def _alternate(
    Y: Array,
    n_bits: int,
    schedule: Schedule,
    random: np.random.Generator,
    n_threads: int,
    verbose: bool,
) -> Codes:
    n_rounds, n_sweeps, n_steps = schedule

    def encode(rows: Array, weights: Array) -> Codes:
        codebook = Codebook(np.zeros(Y.shape[1]), np.ones(Y.shape[1]), weights)
        targets = codebook.targets(rows, n_threads)
        return pack(codebook.best_signs(targets, n_sweeps, n_steps, n_threads))

    weights = least_squares(_greedy_codes(Y, n_bits), n_bits, Y, n_threads)
    velocity = np.zeros_like(weights)
    # Momentum needs many rows for each bit, or it amplifies the noise of least squares.
    has_momentum = len(Y) >= 8 * n_bits
    for round in track(range(n_rounds - 1), "Codebook", verbose):
        last_rounds = round >= n_rounds - 2
        batch = Y if last_rounds else sample_rows(Y, max(_BATCH_ROWS, 32 * n_bits), random)
        change = least_squares(encode(batch, weights), n_bits, batch, n_threads) - weights
        if has_momentum and round >= 2 and not last_rounds:
            velocity = _MOMENTUM * velocity + change
            change = _STRIDE * velocity
        weights = weights + change
    return encode(Y, weights)


def learn_codebook(
    X: Array,
    n_bits: int,
    schedule: Schedule,
    random: np.random.Generator,
    n_threads: int,
    verbose: bool,
) -> Codebook:
    n_bits = check_integer("n_bits", n_bits, 1, MAX_CODEBOOK_BITS)
    check_integer("max_iter", schedule.n_rounds)
    check_finite(X)
    X = without_outliers(X)
    centring = find_centring(TrainingSet(X), n_threads).uniform()
    Z = centring.centred(X)
    with one_blas_thread():
        # Codes of this length reach only the leading axes, so the rounds work on those.
        axes = _leading_axes(sample_rows(Z, _BATCH_ROWS, random), n_bits + _SPARE_AXES, random)
        codes = _alternate(Z @ axes, n_bits, schedule, random, n_threads, verbose)
        return Codebook.fitted(centring, codes, n_bits, Z, n_threads)
