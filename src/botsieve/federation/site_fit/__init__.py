"""Fits a site's own model, from its flows and the catalogue of all sites' attacks.

`site_model.fit_site_model` is the entry point, and `detector/site_model.py` scores with the result.
Three words recur:

- A source is one site in the catalogue, and a report is one source's attacks of one class.
- A flow's lead, up to 1, is how much nearer it is to an attack than to the site's benign flows.
- A report's credibility, from 0 to 1, scales its leads. It falls as the report matches the site's
  benign flows.
"""
