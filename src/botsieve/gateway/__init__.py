"""A gateway: the process by which one site takes part in a real federation.

`api.py` starts it. `answering.py` dials the coordinator and answers each request that passes
`vetting.py`, from the rows that `contribution.py` gathers. `received.py` keeps what the coordinator
publishes, and `refitting.py` fits the site's own model from it. `disclosure.py` shows the operator
what would be sent.
"""
