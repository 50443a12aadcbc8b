"""Random streams that depend on what they are for, and never on who asks first."""

import hashlib

import numpy as np


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return the generator for one purpose, such as `stream(seed, "train", round, site)`."""
    keys = tuple(part if isinstance(part, int) else stable_id(part) for part in purpose)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=keys))


def stable_id(name: str) -> int:
    """A number for a name that, unlike `hash`, is the same in every process."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
