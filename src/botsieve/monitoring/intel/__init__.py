"""Threat lists: the user's own files, and the peers that a federation's sites have shared.

`indicators.py` reads a file: `layouts.py` finds the entries in its lines, and `entries.py` turns
them into numbers. `matching.py` and `federated.py` look peers up, for `analysers/threat_list.py`.
"""
