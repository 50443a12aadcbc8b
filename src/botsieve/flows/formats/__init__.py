"""A file for each format. A subclass of `base.Format` put here is found by its `name`."""
