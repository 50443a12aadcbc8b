"""Watching a network: devices, incidents and their outputs."""
