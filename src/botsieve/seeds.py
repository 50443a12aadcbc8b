"""Random streams that depend on what they are for, and never on who asks first."""

import hashlib

import numpy as np


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return the generator for one purpose, such as `stream(seed, "train", round, site)`.

    The key is hashed, so that a site that sees one stream learns nothing of the others.
    """
    key = "\0".join(map(str, (seed, *purpose))).encode()
    return np.random.default_rng(int.from_bytes(hashlib.blake2b(key, digest_size=16).digest()))


def stable_id(name: str) -> int:
    """A number for a name that, unlike `hash`, is the same in every process."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
