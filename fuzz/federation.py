"""A federation's files and messages, edited. Whatever is accepted must then be usable.

    python fuzz/federation.py [documents|replies|requests|catalogues|checkpoints] [OPTIONS]

No socket is opened.
"""

import io
import json
import logging
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace

import harness
from archives import edit_settings, edited_archive

with harness.instrumented():
    from botsieve.deployment import certificates
    from botsieve.deployment.documents import FederationSettings, Invitation
    from botsieve.deployment.folder import Folder
    from botsieve.deployment.learning import Learning
    from botsieve.deployment.reporting import Reporter
    from botsieve.deployment.status import Status, status
    from botsieve.detector.detector import Detector
    from botsieve.errors import InputError
    from botsieve.federation.messages import (
        Appraise,
        Describe,
        Failure,
        Publish,
        ReportIncidents,
        SharePeers,
        Summarise,
        Train,
    )
    from botsieve.federation.screening import screen
    from botsieve.federation.sieve import tuning
    from botsieve.federation.site import Site
    from botsieve.federation.site_fit.site_model import fit_site_model
    from botsieve.flows.reading import read_traffic
    from botsieve.flows.record import Traffic
    from botsieve.gateway.answering import Gateway
    from botsieve.gateway.own_classes import agreeing
    from botsieve.gateway.vetting import vetted_catalogue
    from botsieve.reports.federation import write_status
    from botsieve.seeds import stream
    from botsieve.storage import archive
    from botsieve.transport import wire
    from botsieve.transport.https.site_certificates import Issuer
    from botsieve.transport.https.uplink import Uplink

# The same paths, with less work along them.
tuning.PROBES, tuning.START_STEPS, tuning.POLISH_STEPS, tuning.REPAIR_STEPS = 200, 1, 1, 1
logging.disable()

HELD = Folder(harness.RELEASED / "federation")
INVITATION = harness.RELEASED / "invitations/plant-2.invite"
ROWS = {name: read_traffic(harness.RELEASED / f"inputs/{name}.gz") for name in ("plant-2", "table")}


class Settled(Exception):
    """The reply is refused, and most refusals are alike from there on."""


@contextmanager
def no_refusal():
    """Past this point a refusal would stop the coordinator, and so is a finding too."""
    try:
        yield
    except InputError as error:
        raise AssertionError(error) from error


def copied(root):
    return Folder(shutil.copytree(HELD.path, root / "federation"))


def resumed(folder):
    learning = Learning(folder, folder.read_roster())
    learning.coordinator = replace(learning.coordinator, guard=False)
    return learning


def through_the_wire(message, choose):
    stored = archive.unpack("message", io.BytesIO(wire.encode(message)), "it")
    return edited_archive("message", stored, choose)


class Sites:
    """Of which the first edits its replies to one kind of request."""

    def __init__(self, names, rows, kind=(), choose=None):
        self.held, self.kind, self.choose = [Site(name, rows) for name in names], kind, choose

    def sites(self):
        return [site.name for site in self.held]

    def ask(self, requests):
        return {s.name: self.answer(s, requests[s.name]) for s in self.held if s.name in requests}

    def answer(self, site, request):
        reply = site.answer(request)
        if site is self.held[0] and isinstance(request, self.kind):
            reply = Failure("no") if self.choose.below(16) == 1 else reply
            reply = wire.reply_in(through_the_wire(reply, self.choose), wire.reply_limit(request))
            try:
                screen(request, reply)
            except InputError:
                if self.choose.below(16):
                    raise Settled from None
        return reply


def go_on(learning, cohort, folder):
    """A round, a model, a checkpoint that opens, and a status that can be read and shown."""
    state = learning.state = learning.coordinator.step(learning.state, cohort)
    learning.model()
    vetted_catalogue(learning.catalogue())  # or one site could have it refused by all
    learning.checkpoints.save(state, learning.notes)
    learning.checkpoints.load(state.round, type(learning.notes))
    reporter = Reporter(folder)
    reporter.note_learning(state)
    reporter.write()
    write_status(Status.read(folder.status), folder.path / "page.html", folder.path)


def documents(choose, root):
    folder, invitation = copied(root), shutil.copy(INVITATION, root / "invite")
    path = choose.pick([invitation, invitation, folder.settings, folder.roster, folder.status])
    if choose.below(3):
        edit_settings(content := json.loads(path.read_text()), choose)
        path.write_text(json.dumps(content))
    else:
        text = path.read_text().replace("\\n", "\\n\n")  # so that the lines of a key are edited too
        path.write_bytes(harness.edited(text, choose).replace(b"\\n\n", b"\\n"))
    if path == invitation:
        invited = Invitation.read(invitation)
        (
            Uplink(invited),
            Gateway(invited, lambda: ROWS["plant-2"], root),
            invited.host.encode("idna"),
        )
        return
    settings, roster = FederationSettings.read(folder.settings), folder.read_roster()
    with no_refusal():
        certificates.renew(folder, settings.host), settings.listen.encode("idna")
        for key in roster.keys.values():
            with suppress(InputError):
                Issuer().issue(key)
        roster.write(folder.roster), roster.approvals
        write_status(status(folder.path), root / "page.html", folder.path)


def replies(choose, root):
    folder, founding = copied(root), choose.ConsumeBool()
    rows = ROWS[choose.pick(list(ROWS)) if founding else "plant-2"]
    if founding:
        shutil.rmtree(folder.checkpoints)
    kind = choose.pick([Describe, Describe, Summarise, Summarise, Train])
    cohort, learning = Sites(["plant-2", "plant-1", "unseen"], rows, kind, choose), resumed(folder)
    with no_refusal(), suppress(Settled):
        learning.enrol(cohort, dict.fromkeys(cohort.sites(), "new"), folder.read_roster().keys)
        go_on(learning, cohort, folder)


def checkpoints(choose, root):
    folder = copied(root)
    path = choose.pick(sorted(folder.checkpoints.iterdir())[1:])
    path.write_bytes(edited_archive("checkpoint", archive.read(path, "checkpoint"), choose))
    learning = resumed(folder)
    with no_refusal():
        go_on(learning, Sites(["plant-2", "plant-1"], ROWS["plant-2"]), folder)


def sound_requests(rows):
    gateway = Gateway(Invitation.read(INVITATION), lambda: rows, HELD.path)
    schema = gateway.schema_alone((4,))
    weights = schema.network.initial(stream(0, "fuzz"))
    return [
        Summarise(schema, 1, 8),
        Train(schema, 1, 1, weights, RESUMED.coordinator.plan),
        Appraise(schema, 1, weights[None], None, tuning.GUARD_LEVELS),
    ]


RESUMED = resumed(HELD)
REQUESTS = [(rows, request) for rows in ROWS.values() for request in sound_requests(rows)]
REQUESTS += [(ROWS["plant-2"], each) for each in (Describe("bins"), RESUMED.model())]
REQUESTS += [(ROWS["plant-2"], each) for each in (ReportIncidents(), SharePeers(b"{}"))]


def requests(choose, root):
    rows, request = choose.pick(REQUESTS)
    if isinstance(request, Publish) and choose.ConsumeBool():
        model = edited_archive("model", archive.read(HELD.model, "model"), choose)
        data = wire.encode(Publish(1, model))
    else:
        data = through_the_wire(request, choose)
    request = wire.decode(data, wire.REQUESTS, wire.MAX_REQUEST_BYTES)
    wire.encode(Gateway(Invitation.read(INVITATION), lambda: rows, root).answer(request))


CATALOGUE = wire.unpack("catalogue", RESUMED.catalogue(), "it", wire.MAX_REQUEST_BYTES)


def catalogues(choose, _):
    catalogue = vetted_catalogue(edited_archive("catalogue", CATALOGUE, choose))
    rows = Traffic.concat([ROWS["plant-2"]] * 3)  # for enough benign ones
    if model := fit_site_model(*agreeing(rows, catalogue)):
        with no_refusal():
            scores = Detector.from_bytes(Detector([model]).to_bytes(), "it").judge(rows)
        assert scores["score"].is_between(0, 1).all()


if __name__ == "__main__":
    harness.run_any([documents, replies, requests, catalogues, checkpoints])
