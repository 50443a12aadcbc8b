"""A file per aggregation rule."""
