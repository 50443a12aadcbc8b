"""The whole story, on generated traffic."""
