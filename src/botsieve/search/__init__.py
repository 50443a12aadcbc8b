"""Searches for the columns (`selector.py`) and the settings (`tuner.py`) that validate best.

Each states a `Problem`, on which `trials.py` runs one of the `optimisers/`. Here "the paper", and
the numbers of equations, refer to the one on the GA ensemble: see `papers/`.
"""
