"""A site's process: answers the coordinator from its own rows, and keeps what it is sent."""

import hmac
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..deployment import log
from ..deployment.documents import Invitation
from ..deployment.spelling import respell
from ..errors import InputError
from ..federation.agreement import first_schema
from ..federation.messages import (
    Appraise,
    Describe,
    Description,
    Failure,
    Incidents,
    Offer,
    Publish,
    Receipt,
    Reply,
    ReportIncidents,
    Request,
    Schema,
    SharePeers,
    Summarise,
    Train,
)
from ..federation.recipe import RECIPES
from ..federation.site import Site
from ..federation.summaries import SMALLEST_GROUP
from ..flows.record import Traffic
from ..models.network.perceptron import single_threaded_blas
from ..site_state.health import Contact
from ..site_state.own_model import CATALOGUE, FEDERATION, JOIN_LOCK, NETWORK
from ..site_state.shared_peers import PEERS
from ..storage.files import replacing
from ..storage.folders import private_folder
from ..storage.locks import sole_holder
from ..transport import wire
from ..transport.https.uplink import Away, Uplink
from .offered_peers import OfferedPeers
from .received import Received
from .refitting import Refitter
from .rows import hashed, relabelled
from .vetting import vet

LONGEST_RETRY_SECONDS = 3.0
LAST_SUMMARISE = "summary-request"


class Answerer:
    """Answers requests from the site's rows, whatever the transport.

    `rows` is called between requests, and returns a new object when the rows have changed. `own`
    does the same for the rows of the site's own model, if those differ. `secret` keys the hash by
    which the coordinator learns that the rows have changed.
    """

    def __init__(
        self,
        name: str,
        secret: bytes,
        rows: Callable[[], Traffic],
        state: Path,
        own: Callable[[], Traffic] | None = None,
    ) -> None:
        self._name, self._secret, self._rows, self.state = name, secret, rows, state
        self._own = own or (lambda: self._held)
        self._received, self._refitter = Received(state), Refitter(state)
        self.offered = OfferedPeers(state)
        self.incidents: Callable[[], bytes] = bytes  # its report, if the operator has opted in
        self._take(rows())

    def answer_once(self, payload: bytes) -> bytes:
        """For a process that ends with its reply, and so cannot fit the site's model beside it.

        An empty payload asks for nothing, and gets an empty reply.
        """
        with self._holding_state():
            reply = self._reply_to(payload) if payload else None
            if reply is None or isinstance(reply, Receipt):  # a fit must hold up no round
                self._refitter.refresh(self._own())
        return b"" if reply is None else wire.encode(reply)

    def answer(self, request: Request) -> Reply | Failure:
        try:
            vet(request)
        except InputError as fault:
            return Failure(f"it refuses the request: {fault}")
        if isinstance(request, ReportIncidents):
            return Incidents(self.incidents())
        if len(self._held) < SMALLEST_GROUP and not isinstance(request, Publish | SharePeers):
            return Failure(f"it has fewer than {SMALLEST_GROUP} labelled rows")
        try:
            if isinstance(request, SharePeers):
                return self._share(request)
            if isinstance(request, Summarise | Train | Appraise):
                self._spell_as(request.schema.classes)
            return self._site.answer(request)
        except InputError as fault:
            return Failure(str(fault))
        except OSError as fault:
            return Failure(f"it cannot write to its disk: {fault.strerror}")

    def schema_alone(self, hidden: tuple[int, ...]) -> Schema:
        """What would be agreed if this were the only site."""
        description = self.answer(Describe("bins"))
        if not isinstance(description, Description):
            raise InputError(f"This site cannot train: {getattr(description, 'reason', '')}.")
        return first_schema([description], "bins", hidden)

    def headers(self) -> tuple[str, str, str, bool, str, str, str]:
        """The site's state as each call for work reports it: the fields of `protocol.News`."""
        network, catalogue, peers = map(self._received.fingerprint, (NETWORK, CATALOGUE, PEERS))
        own_model, offer = self._refitter.has_own_model, self.offered.token()
        incidents = wire.fingerprint(report) if (report := self.incidents()) else ""
        return self._rows_token, network, catalogue, own_model, offer, peers, incidents

    @contextmanager
    def _holding_state(self) -> Iterator[None]:
        private_folder(self.state, FEDERATION)
        taken = f"Another gateway is using {self.state}. Give each its own --state."
        with (
            sole_holder(self.state / JOIN_LOCK, taken),
            single_threaded_blas(),
            self._refitter.running(),
        ):
            yield

    def _share(self, request: SharePeers) -> Offer:
        if not request.published:
            return Offer(self.offered())
        self._received.keep_peers(request.published)
        return Offer()

    def _reply_to(self, payload: bytes) -> Reply | Failure:
        try:
            request = wire.decode(payload, wire.REQUESTS, wire.MAX_REQUEST_BYTES)
            reply = self.answer(request)
            if isinstance(request, Summarise) and not isinstance(reply, Failure):
                _keep(self.state / FEDERATION / LAST_SUMMARISE, payload)
        except InputError as fault:
            reply = Failure(f"it refuses the request: {fault}")
        except Exception as fault:
            # The fault's text stays here, since it may quote a row.
            log.exception("A request could not be answered.")
            reply = Failure(f"it failed with {type(fault).__name__}")
        if isinstance(reply, Failure):
            log.warning("Told the coordinator that %s", reply.reason)
        return reply

    def _take(self, rows: Traffic) -> None:
        self._held = rows
        self._classes: tuple[str, ...] = ()
        self._site = Site(self._name, rows, self._received.keep)
        # Keyed, so that the coordinator cannot test a guess at the rows against it.
        token = hmac.new(self._secret, hashed(rows), "sha256")
        self._rows_token = token.hexdigest()[:32]

    def _spell_as(self, classes: tuple[str, ...]) -> None:
        if classes != self._classes:
            spellings = respell(self._held.flows["label"].unique(), classes)
            rows = relabelled(self._held, spellings)
            self._site, self._classes = Site(self._site.name, rows, self._received.keep), classes


class Gateway(Answerer):
    """Answers the embedded federation's coordinator, which it dials."""

    def __init__(
        self,
        invitation: Invitation,
        rows: Callable[[], Traffic],
        state: Path,
        own: Callable[[], Traffic] | None = None,
    ) -> None:
        self.invitation = invitation
        super().__init__(invitation.site, invitation.key.encode(), rows, state, own)

    def run(self, stop: threading.Event) -> None:
        """It installs no signal handler, and so can run on a thread beside detection."""
        uplink = Uplink(self.invitation)
        with self._holding_state():
            self._note_contact("it is connecting")
            self._warm_up()
            try:
                self._keep_answering(uplink, stop)
            except InputError as error:
                self._note_contact(str(error))
                raise
            finally:
                uplink.close()

    def _keep_answering(self, uplink: Uplink, stop: threading.Event) -> None:
        pause, complaint = 0.0, None
        while not stop.wait(pause * random.uniform(0.7, 1)):
            if (rows := self._rows()) is not self._held:
                self._take(rows)
                log.info("The rows have changed: %s are labelled.", f"{len(rows):,}")
            self._refitter.offer(self._own())
            try:
                if not uplink.connected:
                    uplink.connect()
                    if complaint != "":
                        log.info("Connected to %s.", self.invitation.address)
                        self._note_contact("")
                    complaint = ""
                if message := uplink.receive(*self.headers()):
                    reply = self._reply_to(message.payload)
                    if not uplink.reply(message, wire.encode(reply)):
                        log.warning("A reply came too late, and was left out of its round.")
                pause = 0
            except Away as away:
                if complaint != str(away) and not stop.is_set():
                    log.warning("Waiting for %s: %s.", self.invitation.address, away)
                    self._note_contact(str(away))
                pause, complaint = min(2 * pause + 0.2, LONGEST_RETRY_SECONDS), str(away)

    def _note_contact(self, complaint: str) -> None:
        Contact(coordinator=self.invitation.address, complaint=complaint).write(self.state)

    def _warm_up(self) -> None:
        """Loading or compiling the kernels can take a small machine longer than the deadline."""
        if len(self._held) >= SMALLEST_GROUP:
            schema = self.schema_alone(hidden=(16,))
            weights = np.zeros(schema.network.size, np.float32)
            self.answer(Train(schema, 0, 0, weights, RECIPES["tuned"].plan))


def _keep(path: Path, payload: bytes) -> None:
    try:
        with replacing(path, secret=True) as file:
            file.write(payload)
    except OSError as fault:
        log.warning("Cannot write %s, which `join --show` uses: %s.", path, fault.strerror)
