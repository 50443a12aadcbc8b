"""The baseline that `watch` has made of its notes, and its form in the store."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from ...detector.baseline.fitting import extend_profile, fit_profiles
from ...detector.baseline.learning import Suspects, screened
from ...detector.baseline.left_out import LeftOut
from ...detector.baseline.part import SiteBaseline
from ...detector.baseline.peer_learning import PeerLesson
from ...detector.baseline.profiles import Profile
from ...detector.detector import Detector
from ...features.context.devices import Devices
from ...features.context.windows import stable_keys
from ...storage.archive import Stored
from ...storage.frames import stored_frame, stored_frames
from ..clock import DAY, HOUR
from ..suspicions import Suspicions


@dataclass(frozen=True, eq=False)
class Learnt:
    """Each change gives a new one, or this very one if there was nothing to learn."""

    baseline: SiteBaseline | None = None
    peers: PeerLesson = field(default_factory=PeerLesson)
    suspects: pl.DataFrame = field(default_factory=lambda: Suspicions().contacts)

    @property
    def devices(self) -> list[str]:
        return list(self.baseline.profiles) if self.baseline else []

    def with_first_days(self, cells: pl.DataFrame, lesson: PeerLesson, suspects: Suspects) -> Self:
        if cells.is_empty():
            return self
        cells, left_out, lesson = screened(cells, lesson, suspects)
        # An address that spoke once, and got no answer, may be nobody's.
        answered = lesson.contacts.filter(pl.col("answered") > 0)["device_hash"].implode()
        lasting = (pl.col("end") - pl.col("time") >= HOUR) | pl.col("device_hash").is_in(answered)
        real = lesson.spans.filter(lasting)["device_hash"].to_numpy()
        profiles = fit_profiles(cells.filter(np.isin(stable_keys(cells["device"]), real)))
        if not profiles:
            return self
        # It judges no device here, but a baseline must have one.
        site = replace(next(iter(profiles.values())), hours=DAY / HOUR)
        baseline = self.baseline or SiteBaseline(Devices(), site, {}, frozenset())
        left_out = pl.concat([baseline.left_out.rows(), left_out])
        theirs = suspects.peers.filter(pl.col("device").is_in(list(profiles)))
        return self._of(
            replace(baseline.with_profiles(profiles), left_out=LeftOut.of(left_out)),
            PeerLesson.joined([self.peers, lesson.split(list(profiles))[0]]),
            pl.concat([self.suspects, theirs]),
        )

    def with_news(self, cells: pl.DataFrame, lesson: PeerLesson, days: float) -> Self:
        """With what learnt devices began to do in so many days."""
        if (baseline := self.baseline) is None:
            return self
        if cells.height:
            cells = cells.join(baseline.left_out.rows(), on=["device", "service"], how="anti")
        profiles: dict[str, Profile] = {
            str(device): extend_profile(baseline.profiles[str(device)], theirs)
            for (device,), theirs in cells.partition_by("device", as_dict=True).items()
        }
        if not (profiles or lesson.contacts.height):
            return self
        peers = self.peers.later(lesson, days)
        return self._of(baseline.with_profiles(profiles), peers, self.suspects)

    def without(self, devices: list[str]) -> Self:
        if (baseline := self.baseline) is None or not devices:
            return self
        others = ~pl.col("device").is_in(devices)
        baseline = replace(
            baseline.with_profiles(dict.fromkeys(devices)),
            known=baseline.known - set(devices),
            left_out=LeftOut.of(baseline.left_out.rows().filter(others)),
        )
        return self._of(baseline, self.peers.split(devices)[1], self.suspects.filter(others))

    def added_to(self, given: Detector) -> Detector:
        """The user's models, with these devices. Theirs come first."""
        if (ours := self.baseline) is None:
            return given
        if (theirs := given.baseline) is not None:
            assert ours.peers is not None
            ours = replace(
                theirs,
                profiles={**ours.profiles, **theirs.profiles},
                known=ours.known | theirs.known,
                left_out=LeftOut.of(pl.concat([theirs.left_out.rows(), ours.left_out.rows()])),
                peers=theirs.peers.plus(ours.peers) if theirs.peers else ours.peers,
            )
        return Detector([*(part for part in given.parts if part is not theirs), ours])

    def to_stored(self) -> Stored:
        assert self.baseline is not None
        peers = stored_frames(suspects=self.suspects, **vars(self.peers))
        return Stored.nest({"baseline": self.baseline.to_stored(), "peers": peers})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        spans, contacts, suspects = (
            stored_frame(stored.member("peers"), name) for name in ("spans", "contacts", "suspects")
        )
        baseline = SiteBaseline.from_stored(stored.member("baseline"))
        return cls(baseline, PeerLesson(spans, contacts), suspects)

    @classmethod
    def _of(cls, baseline: SiteBaseline, peers: PeerLesson, suspects: pl.DataFrame) -> Self:
        return cls(replace(baseline, peers=peers.known_peers(suspects)), peers, suspects)
