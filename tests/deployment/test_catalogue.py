"""When the catalogue goes out, and what is in it."""

import threading
import zipfile

import numpy as np
import pytest
from deployment.rig import PATIENCE, generated, unzipped

from botsieve.deployment import admin
from botsieve.federation.messages import Publish, Summary
from botsieve.gateway.answering import Gateway
from botsieve.site_state.own_model import CATALOGUE
from botsieve.transport.catalogue_file import unpack_catalogue


def reported(rig, site):
    """The classes in the catalogue that the site holds."""
    if not (path := rig.root / site / CATALOGUE).exists():
        return None
    catalogue = unpack_catalogue(path.read_bytes(), "it")
    return {catalogue.classes[label] for label in catalogue.labels}


def test_no_benign_mean_count_or_name_reaches_another_site(rig):
    received, sent = [], []

    class Listening(Gateway):
        def _reply_to(self, payload):
            received.append(payload)
            return super()._reply_to(payload)

    class Recorded(Gateway):
        def answer(self, request):
            sent.append(super().answer(request))
            return sent[-1]

    rig.join("listener", generated(0, ["benign"]), kind=Listening)
    rig.join("st-marys", generated(1, ["benign", "flood"], each=1237), kind=Recorded)
    rig.train(2, min_sites=2)
    heard = b"".join(map(unzipped, received))
    (summary,) = (reply for reply in sent if isinstance(reply, Summary))
    assert set(summary.labels) == {0, 1}
    assert [centre.tobytes() in heard for centre in summary.centres] == list(summary.labels > 0)
    assert b"st-marys" not in heard
    with zipfile.ZipFile(rig.root / "listener" / CATALOGUE) as archive:
        assert len(archive.namelist()) == 4  # the manifest, the means, their classes and sources
    assert summary.counts[summary.labels > 0].astype(np.int64).tobytes() not in heard


def test_it_goes_out_before_any_model_does(rig):
    published = []

    class Listening(Gateway):
        def answer(self, request):
            if isinstance(request, Publish):
                published.append((request.round, bool(request.model), bool(request.catalogue)))
            return super().answer(request)

    rig.join("a", kind=Listening)
    rig.train(2)
    assert published == [(0, False, True), (2, True, False)]


@pytest.mark.slow
def test_a_claim_goes_out_unapproved_and_without_a_quorum_and_a_revocation_takes_it_back(rig):
    leave = threading.Event()
    gone = [rig.join(site, stop=leave) for site in "abc"]
    rig.join("d", generated(3, ["benign"])), rig.join("e")
    rig.serve(min_sites=5)
    idle = rig.until_idle()
    leave.set()
    for run in gone:
        run.result(PATIENCE)
    rig.rows["e"] = generated(5, benign="odd one")
    rig.until(lambda: reported(rig, "d") == {"scan", "odd one"} and rig.status.proposals)
    rig.halt()
    rig.rows["e"] = generated(5, ["benign", "flood"])
    rig.serve(min_sites=5)
    rig.until(lambda: reported(rig, "d") == {"scan", "flood"})
    admin.revoke(rig.folder, "e")
    rig.until(lambda: reported(rig, "d") == {"scan"})
    assert rig.status.round == idle


def test_a_class_named_like_a_disputed_one_does_not_cost_others_the_catalogue(rig):
    rig.join("a"), rig.join("b", generated(1, scan="benign (disputed)"))
    rig.train(1, min_sites=2)
    assert reported(rig, "a") == {"scan"}
    assert "use --rename" in rig.site("b").reason
