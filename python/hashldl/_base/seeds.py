"""Turning a `random_state` into a source of random numbers."""

import numpy as np

from hashldl._base.types import Seed


def generator(random_state: Seed) -> np.random.Generator:
    """Turn scikit-learn's `random_state` into a NumPy Generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, (int, np.integer)):
        return np.random.default_rng(random_state)
    source = np.random if random_state is None else random_state
    if source is not np.random and not isinstance(source, np.random.RandomState):
        raise ValueError(f"{random_state!r} cannot be used to seed a random generator")
    return np.random.default_rng(source.randint(2**31, size=4))
