"""Invented labelled tables, each made so that one step of the recipe should matter."""

import numpy as np
import polars as pl


def table(n_rows=400, noise_columns=2, seed=0, flipped=0.0):
    """An attack is a row whose `size` is over 60 and whose `kind` is not "c"."""
    rng = np.random.default_rng(seed)
    size, kind = rng.integers(100, size=n_rows), rng.choice(["a", "b", "c"], n_rows)
    attack = ((size > 60) & (kind != "c")) ^ (rng.random(n_rows) < flipped)
    noise = {f"noise{i}": rng.normal(size=n_rows) for i in range(noise_columns)}
    label = np.where(attack, "scan", "benign")
    return pl.DataFrame({"size": size, "kind": kind, **noise, "label": label})


def ratios(n_rows=600):
    """The label is whether one measurement is just over or just under another."""
    rng = np.random.default_rng(0)
    heat, factor = rng.lognormal(3, 2, n_rows), rng.choice([0.97, 1.03], n_rows)
    label = np.where(factor > 1, "scan", "benign")
    return pl.DataFrame({"heat": heat, "light": heat * factor, "label": label})
