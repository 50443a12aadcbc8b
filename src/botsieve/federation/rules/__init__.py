"""Aggregation rules, a file for each. A subclass of `base.Rule` here is found by its `name`."""
