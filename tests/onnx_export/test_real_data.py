"""ONNX Runtime gives our verdicts on every row of public data sets."""

import numpy as np
import pytest
from onnx_export.models import site_model
from onnx_export.runtime import assert_agrees

import botsieve
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader
from botsieve.flows.record import Traffic

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::botsieve.InputWarning")]
SETS = {
    "ton-iot/train_test_network.csv.gz": "flow",
    "nsl-kdd/KDDTrain+_20Percent.txt.gz": "columns",
}
TRAINED_ON = 12_000


def network(file, features):
    settings = {"clients": 10, "rounds": 20, "site_models": 0, "sample": TRAINED_ON}
    detector = botsieve.simulate(file, features=features, **settings).detector
    assert detector.parts[0].guard
    return detector


def ensemble(file, features):
    settings = {"evaluations": 0, "false_alarms": 0.01, "sample": TRAINED_ON}
    return botsieve.train(file, features=features, **settings).detector


def site(file, features):
    rows = Traffic.concat(list(Reader(file, ReadOptions(features=features))))
    order = np.random.default_rng(0).permutation(len(rows))[: TRAINED_ON // 2]
    return site_model(*(rows.take(part) for part in np.array_split(order, 3)))


@pytest.mark.parametrize("trained", [network, ensemble, site])
@pytest.mark.parametrize("name", SETS)
def test_every_row(name, trained, shared, tmp_path):
    file = shared / "data" / name
    scores = assert_agrees(trained(file, SETS[name]), file, tmp_path)
    assert len(scores) > 25_000 and 0.3 < scores["malicious"].mean() < 0.9
