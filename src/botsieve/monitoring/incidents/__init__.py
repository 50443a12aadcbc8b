"""Groups findings (flows that an analyser has flagged, each with a weight) into incidents.

`tracker.py` is the entry point. It works in two steps:

- Which incident does a flow belong to? Compiled kernels add each weight to a few tallies
  (`tallies.py`, `counting.py`), and a tally with enough weight becomes an incident (`crowds.py`).
  Start with the docstrings of `tallies.py` and `crowds.py`.
- What does the incident amount to? `totalling.py` adds its flows to an `Incident`,
  `flow_samples.py` keeps some of them, and `reasons.py` names and rates it.

An incident's `group` is the number of the tally that opened it, while its `id` is what users see.
"""
