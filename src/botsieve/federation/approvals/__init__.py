"""The operator's decisions on contested claims. Only a real federation has them.

When a site reports an attack that other sites' summaries call benign, or the reverse,
`proposals.py` finds the conflict and `admission.py` holds the summary back until `federation
approve`. `supervision.py` adds this to the coordinator.
"""
