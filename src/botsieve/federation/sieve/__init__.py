"""The checks of the default rule, `rules/sieve.py`, which look for sites that lie.

The review runs whenever the summaries change, and `probes.review` is its entry point:

- `draws.py` draws synthetic rows from each site's centres.
- `votes.py` lets the sites vote on the label of each region of traffic.
- `triggers.py` looks for backdoors in the labels that the vote left standing.
- `blame.py` names the sites that provably lie, and `appeal.py` can overturn a vote that liars won.
- `probes.py` samples the believed rows. These are the probes.

In each round, `trials.py` tries every update on probes, and `record.py` adds up each site's
results. The tuned numbers are in `tuning.py`.
"""
