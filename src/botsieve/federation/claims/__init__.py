"""Compares single claims with other sites' traffic, for the operator's decisions."""
