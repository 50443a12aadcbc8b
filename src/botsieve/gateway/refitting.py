"""Keeps STATE/model.botsieve fitted to the site's rows and the latest catalogue."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from time import monotonic

from ..deployment import log
from ..detector.detector import Detector
from ..detector.footprint import release_memory
from ..errors import InputError
from ..federation.site_fit.site_model import FEWEST_BENIGN, fit_site_model
from ..flows.record import BENIGN, Traffic
from ..site_state.own_model import CATALOGUE, FEDERATION, MODEL, NETWORK, Note
from ..storage import archive
from ..storage.files import replacing
from ..storage.reloading import stamp
from ..transport import wire
from .own_classes import agreeing
from .received import Received
from .rows import hashed
from .vetting import USERS_PARTS, vet_model, vetted_catalogue

RETRY_SECONDS = 60.0
_PARTING_SECONDS = 20.0  # for a fit that is under way; the next start would only repeat it


class Refitter:
    """It fits on a thread of its own, so that no round and no alert waits for it."""

    def __init__(self, state: Path) -> None:
        self._state, self._files = state, Received(state)
        self._rows: Traffic | None = None
        self._seen: object = None
        self._note = Note.read(state)
        self._failed = "", 0.0  # the token of what could not be fitted, and when to try again
        self._said = ""
        self._wanted, self._ended = threading.Event(), threading.Event()

    @property
    def has_own_model(self) -> bool:
        return bool(self._note.fitted_on)

    def offer(self, rows: Traffic) -> None:
        """Call it often. It returns at once, and of several changes only the last is fitted."""
        seen = [stamp(self._state / name) for name in (CATALOGUE, NETWORK, MODEL)]
        if rows is not self._rows or seen != self._seen:
            self._rows, self._seen = rows, seen
            self._wanted.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """For the one gateway that holds the state folder."""
        self._check_model_is_ours()
        for pattern in f".{MODEL}.*.tmp", f"{FEDERATION}/.*.tmp":  # of a write that was killed
            for draft in self._state.glob(pattern):
                draft.unlink()
        self._ended.clear()
        thread = threading.Thread(target=self._keep_fitting, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            self._wanted.set()
            thread.join(_PARTING_SECONDS)

    def refresh(self, rows: Traffic) -> None:
        """Bring the model up to date. Whatever fails, the one before stays in force."""
        try:
            if why := self._fit_if_stale(rows):
                self._run_shared(why)
        except (InputError, OSError) as error:
            log.warning("%s stays as it is. %s", self._state / MODEL, error)
        except Exception:  # the thread must live to try again
            log.exception("%s stays as it is.", self._state / MODEL)

    def _keep_fitting(self) -> None:
        while not self._ended.is_set():
            self._wanted.wait(RETRY_SECONDS)
            self._wanted.clear()
            if self._rows is not None and not self._ended.is_set():
                began = monotonic()
                self.refresh(self._rows)
                # A site that keeps changing its summary must not keep every other one busy.
                self._ended.wait(monotonic() - began)

    def _fit_if_stale(self, rows: Traffic) -> str | None:
        """Return the reason, if the site cannot have a model of its own."""
        if not (catalogue := self._files.fingerprint(CATALOGUE)):
            # A catalogue that was deleted is about to be sent again.
            return None if self._holds_own() else "the coordinator has sent no catalogue"
        if (benign := (rows.flows["label"] == BENIGN).sum()) < FEWEST_BENIGN:
            return f"it has {benign} benign flows, and that takes {FEWEST_BENIGN}"
        fitted_on = wire.fingerprint(f"{version('botsieve')} {catalogue}".encode() + hashed(rows))
        if self._holds_own() and self._note.fitted_on == fitted_on:
            return None
        if fitted_on != self._failed[0] or monotonic() >= self._failed[1]:
            try:
                self._fit(rows, fitted_on)
            except Exception as error:
                foreseen = isinstance(error, InputError | OSError)
                log.error("Cannot fit this site's own model. %s", error, exc_info=not foreseen)
                self._failed = fitted_on, monotonic() + RETRY_SECONDS
            release_memory()
        return None if self._holds_own() else "its fit failed, and the gateway's log says why"

    def _fit(self, rows: Traffic, fitted_on: str) -> None:
        self._check_model_is_ours()
        began = monotonic()
        release_memory()  # what training and reading have freed would add to the fit's peak
        rows, catalogue = agreeing(rows, vetted_catalogue(self._files.read(CATALOGUE)))
        if (model := fit_site_model(rows, catalogue)) is None:
            raise InputError("Its benign rows have none of the fields that the federation uses.")
        self._install(Detector([model]).to_bytes(), Note(fitted_on=fitted_on))
        log.info(
            "Fitted this site's own model in %.1f s, on %s rows and %s reported means.",
            monotonic() - began, f"{len(rows):,}", f"{len(catalogue.labels):,}",
        )  # fmt: skip
        self._said = ""

    def _run_shared(self, why: str) -> None:
        """Install the shared network as the site's model, as it can have none of its own."""
        note = Note(model=self._files.fingerprint(NETWORK), why_shared=why)
        if note.model and (note != self._note or note.model != self._files.fingerprint(MODEL)):
            network = self._files.read(NETWORK)
            vet_model(network)  # the disk may have damaged it since
            self._install(network, note)
        # A gateway that has been sent nothing yet has nothing to explain.
        if why != self._said and (note.model or self._files.fingerprint(CATALOGUE)):
            log.warning("%s", note.sentence)
            self._said = why

    def _holds_own(self) -> bool:
        return self.has_own_model and self._note.model == self._files.fingerprint(MODEL)

    def _install(self, model: bytes, note: Note) -> None:
        self._check_model_is_ours()
        # It holds the measures of the site's benign flows, so it is closed to other users.
        with replacing(self._state / MODEL, secret=True) as file:
            file.write(model)
        self._note = note.model_copy(update={"model": wire.fingerprint(model)})
        self._note.write(self._state)

    def _check_model_is_ours(self) -> None:
        path = self._state / MODEL
        if self._note.model and self._note.model == self._files.fingerprint(MODEL):
            return
        try:
            kinds = set(archive.read(path, "model").settings)
        except InputError:
            return  # absent or damaged, and about to be replaced
        if kinds & set(USERS_PARTS):
            raise InputError(
                f"{path} is this site's own model from `train`, and the gateway's would replace "
                "it. Give it another name."
            )
