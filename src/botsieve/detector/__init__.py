"""The model file, and scoring with it.

A `Detector` holds up to four parts, whose verdicts `combining.py` joins:

- `ensemble.py`: trees trained on one site's labelled flows.
- `site_model.py`: what a site in a federation fits for itself.
- `shared_network.py`: the network that a federation trains.
- `baseline/`: each device's clean traffic.
"""
