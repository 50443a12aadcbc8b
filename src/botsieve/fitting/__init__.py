"""Fits trees with scikit-learn and XGBoost, and converts them to the arrays in `models/trees`.

So scoring needs neither library. Here "the paper" is the one on the GA ensemble: see `papers/`.
"""
