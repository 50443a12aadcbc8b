"""What a site downloads stays under 2 MB, even where nothing in it can be compressed."""

import numpy as np
import pytest
from deployment.rig import generated
from sklearn.ensemble import ExtraTreesClassifier

from botsieve.deployment import downloads
from botsieve.deployment.admin import MAX_SITES
from botsieve.deployment.downloads import catalogue_to_send, model_to_send
from botsieve.detector.detector import Detector
from botsieve.detector.shared_network import SharedNetwork
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.catalogue import compile_catalogue
from botsieve.federation.coordinator import HIDDEN
from botsieve.federation.messages import Publish, Schema, Summary
from botsieve.fitting.forests import from_sklearn
from botsieve.flows.record import MAX_CLASSES
from botsieve.gateway.vetting import vet, vetted_catalogue
from botsieve.site_state.own_model import CATALOGUE
from botsieve.transport import wire
from botsieve.transport.catalogue_file import pack_catalogue

RNG = np.random.default_rng(0)
NAMES = ("".join(map(chr, RNG.integers(0x4E00, 0x9FFF, 256))) for _ in range(MAX_CLASSES - 1))
SCHEMA = Schema(flow_encoder(), ("benign", *NAMES), HIDDEN)
WIDTH = SCHEMA.encoder.width


def of_noise(sites, each):
    rng = np.random.default_rng(sites)
    labels, counts = 1 + np.arange(each) % 5, np.full(each, 20)
    means = (rng.random((each, WIDTH), np.float32) for _ in range(sites))
    return compile_catalogue(
        SCHEMA, {str(n): Summary(m, labels, counts) for n, m in enumerate(means)}
    )


@pytest.fixture(scope="module")
def noisy():
    """A guard of as many rows as the real one ever has, with labels drawn by lot."""
    rng = np.random.default_rng(1)
    rows = rng.random((28_000, WIDTH), np.float32)
    trees = ExtraTreesClassifier(32, min_samples_leaf=2, max_features=1, random_state=0)
    trees.fit(rows, rng.integers(2, size=len(rows)))
    weights = rng.normal(size=SCHEMA.network.size).astype(np.float32)
    part = SharedNetwork(SCHEMA.encoder, SCHEMA.classes, HIDDEN, weights, from_sklearn(trees))
    return Detector([part]), trees, rows[:500]


@pytest.mark.slow
@pytest.mark.parametrize(("sites", "each"), [(30, 400), (1000, 20), (MAX_SITES, 2)])
def test_the_download_is_under_2_mb_and_sites_have_equal_room(noisy, sites, each):
    model, catalogue = noisy[0], of_noise(sites, each)
    assert min(len(model.to_bytes()), len(pack_catalogue(catalogue))) > 2_000_000
    sent = Publish(1, model_to_send(model), catalogue_to_send(catalogue))
    assert 1_700_000 < len(wire.encode(sent)) < 2_000_000
    vet(sent)
    kept = vetted_catalogue(sent.catalogue)
    assert np.ptp(rooms := np.bincount(kept.sources)) <= 1
    assert len(rooms) == min(sites, len(kept.sources))
    assert (kept.labels[np.searchsorted(kept.sources, range(len(rooms)))] == 1).all()


@pytest.mark.slow
def test_a_guard_that_is_cut_votes_as_its_first_trees_do(noisy):
    model, trees, rows = noisy
    guard = Detector.from_bytes(model_to_send(model), "it").parts[0].guard
    votes = [tree.predict_proba(rows) for tree in trees.estimators_[: len(guard.roots)]]
    np.testing.assert_allclose(guard.probabilities(rows), np.mean(votes, axis=0), atol=1e-6)


def test_what_fits_is_sent_whole():
    for catalogue in of_noise(0, 0), of_noise(3, 7):
        assert catalogue_to_send(catalogue) == pack_catalogue(catalogue)


def test_a_heading_that_fills_the_room_leaves_as_much_again_for_means(monkeypatch):
    monkeypatch.setattr(downloads, "CATALOGUE_BYTES", 50_000)
    assert 20 < len(vetted_catalogue(catalogue_to_send(of_noise(3, 99))).labels) < 99


@pytest.mark.slow
def test_a_coordinator_sends_no_more_than_there_is_room_for(rig, monkeypatch):
    rig.join("a", generated(0, ["benign", "scan", "flood"], each=600))
    rig.train(1)
    paths = rig.model, rig.root / "a" / CATALOGUE
    model, catalogue = (path.stat().st_size - 1 for path in paths)
    monkeypatch.setattr(downloads, "MODEL_BYTES", model - 3000)
    monkeypatch.setattr(downloads, "CATALOGUE_BYTES", catalogue)
    rig.train(1)
    assert len(rig.kept_model("a")) <= model - 3000 and paths[1].stat().st_size <= catalogue
