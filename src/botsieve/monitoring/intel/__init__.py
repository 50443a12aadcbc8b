"""Threat lists: the user's own files, and the peers that a federation's sites have shared."""
