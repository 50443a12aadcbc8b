"""Runs a gateway's kernels once, to fill numba's cache: see `detector/footprint.py`.

Importing this module loads no library.
"""


def compile_kernels() -> None:
    import numpy as np
    import polars as pl

    from ..features.flow_encoding import flow_encoder
    from ..federation.site_fit.catalogue import Catalogue
    from ..federation.site_fit.site_model import FEWEST_BENIGN, fit_site_model
    from ..flows.record import BENIGN, RECORD, Traffic
    from ..models.learner import Batches, Descent
    from ..models.network.perceptron import Network

    classes, labels = (BENIGN, "attack"), np.repeat([0, 1], FEWEST_BENIGN)
    flows = [{"packets": n, "label": classes[label]} for n, label in enumerate(labels)]
    rows, encoder = Traffic(pl.DataFrame(flows, RECORD)), flow_encoder()
    inputs, rng = encoder.encode(rows), np.random.default_rng(0)
    network, step = Network((encoder.width, 2)), Batches.of_steps(1, 1, 1, rng)
    network.train(network.initial(rng), inputs, labels, step, Descent())
    model = fit_site_model(rows, Catalogue(encoder, classes, inputs[-2:], labels[-2:], labels[:2]))
    assert model
    model.judge(rows)
