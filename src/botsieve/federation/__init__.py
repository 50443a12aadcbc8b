"""Federated learning: sites train one network together, and send no flows to do so.

`coordinator.py` runs it and `site.py` answers, by the requests in `messages.py`:

- Enrolment. Sites describe their rows, and `agreement.py` settles the encoder and the classes. Each
  site then sends a summary: means of groups of its like flows, called centres.
- Review. `sieve/` compares the summaries to find wrong labels, and draws synthetic rows from them,
  called probes. In a real federation, `approvals/` holds back a contested claim for the operator.
- Rounds. Some sites train the network and send their updates, which a rule in `rules/` combines.
- Publishing. The sites' rows choose among a few final networks, in `appraisal.py`. The attack
  centres go out as the catalogue, from which `site_fit/` fits each site's own model.

Every reply passes `screening.py` first, since any site may lie. All that has been learned is one
immutable `Federation`, in `state.py`. Class 0 is always benign.
"""
