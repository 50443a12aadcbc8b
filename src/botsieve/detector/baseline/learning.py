"""Learns a site baseline from clean traffic, in one pass and in bounded memory."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from ...errors import InputError, listed, warn
from ...features.context.contacts import Contacts
from ...features.context.devices import Devices
from ...features.context.services import FIRST_HIGH_PORT, ICMP, may_be_reply, server_at
from ...features.context.windows import stable_keys
from ...flows.record import Traffic
from .cells import SENDER, Cells
from .fitting import fit_profiles, fit_site_profile, totals_of
from .left_out import LeftOut
from .part import SiteBaseline
from .peer_learning import PeerLesson
from .senders import MAX_SENDERS, Senders

MIN_FLOWS = 50  # for a device to have its own profile
MAX_PROFILES = 10_000
MAX_SERVERS = 10_000
_UNJOINED = 300_000  # contacts
_MIN_SITE_FLOWS = 10
_PROBES = 10  # flows on a service, up to which it may have been only scanned
_FAILED = 8  # among a shape's numbers
_FULL_DAY = 20  # hours; devices have daily habits


@dataclass(frozen=True)
class LearntBaseline:
    baseline: SiteBaseline
    flows: int  # learned from
    left_out: int  # labelled as attacks, or looking like them
    devices: list[dict[str, Any]]  # device, name, flows, hours, services, baseline (own or site)
    suspicions: list[str]  # why the traffic does not look clean

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {name: value for name, value in vars(self).items() if name != "baseline"}


class Suspects(NamedTuple):
    """What is not to be learnt, by `device` and `device_hash`."""

    services: pl.DataFrame  # with a `service_id`
    peers: pl.DataFrame  # with a `peer_key`
    scanners: pl.Series  # devices whose every unanswered service goes too
    words: list[str]


class Learner:
    def __init__(self) -> None:
        self._counts, self._history, self._peers = Cells(), Contacts(), [PeerLesson()]
        self._servers = pl.Series(dtype=pl.String)
        self._senders, self._crowded_out = Senders(), 0  # flows

    @property
    def flows(self) -> int:
        return self._counts.flows

    def add(self, traffic: Traffic, seen: pl.DataFrame) -> None:
        self._counts.add(traffic, seen)
        servers = pl.concat([self._servers, _udp_servers(traffic.flows, seen)])
        self._servers = servers.unique(maintain_order=True).head(MAX_SERVERS)
        self._senders.add(stable_keys(seen.select(SENDER).to_series().drop_nulls()))
        if self._senders.is_overfull:
            self._make_room()

    def add_peers(self, rows: pl.DataFrame) -> None:
        self._add_lesson(PeerLesson.of(rows, self._history))

    def add_lookups(self, lookups: pl.DataFrame) -> None:
        self._add_lesson(PeerLesson.of_lookups(lookups))

    def _add_lesson(self, lesson: PeerLesson) -> None:
        self._peers.append(lesson)
        if sum(each.contacts.height for each in self._peers[1:]) > _UNJOINED:
            self._peers = [PeerLesson.joined(self._peers)]

    def _make_room(self) -> None:
        if len(dropped := self._senders.drop_quietest()):
            self._crowded_out += self._counts.drop(dropped)
            self._peers = [PeerLesson.joined([each.split(dropped)[1] for each in self._peers])]

    def finish(self, devices: Devices, suspects: Suspects, labelled: int) -> LearntBaseline:
        """`labelled` flows were attacks by their labels, and have not been added."""
        _check_enough(self.flows)
        self._make_room()
        if self._crowded_out:
            warn(
                f"The clean traffic has over {MAX_SENDERS:,} senders, so {self._crowded_out:,} "
                "flows of the quietest are left out. If they are not all yours, give --home-net."
            )
        every = self._counts.merged()
        cells, found, lesson = screened(every, PeerLesson.joined(self._peers), suspects)
        _check_enough(int(cells["count"].sum()))
        peers = lesson.known_peers(suspects.peers)
        baseline, table = _fitted(every, cells, found, devices)
        devices = replace(baseline.devices, servers=tuple(self._servers.sort()))
        baseline = replace(baseline, devices=devices, peers=peers)
        _say_where_thin(baseline, table)
        flows = baseline.site.flows
        return LearntBaseline(baseline, flows, labelled + self.flows - flows, table, suspects.words)


def screened(
    cells: pl.DataFrame, lesson: PeerLesson, suspects: Suspects
) -> tuple[pl.DataFrame, pl.DataFrame, PeerLesson]:
    """The cells that may be learnt, each `device` and `service` that may not, and the peers."""
    found = _services_left_out(cells, suspects, lesson.only_with(suspects.peers))
    kept = cells.join(
        found, on=["device", "service"], how="anti", nulls_equal=True, maintain_order="left"
    )
    services = found.select(device_hash=stable_keys(found["device"]), service_id="service")
    return kept, found, lesson.without(services, suspects.peers["device_hash", "peer_key"])


def _services_left_out(cells: pl.DataFrame, suspects: Suspects, more: pl.DataFrame) -> pl.DataFrame:
    """Rows of a `device` and a `service`. A scan tries many ports before it is seen to be one."""
    unanswered = pl.col("count").filter(pl.col("shape").arr.get(_FAILED) > 0).sum()
    probed = (
        cells.filter(pl.col("device").is_in(suspects.scanners.implode()), pl.col("service") < ICMP)
        .group_by("device", "service")
        .agg(probed=(unanswered == pl.col("count").sum()) & (unanswered <= _PROBES))
        .filter("probed")
    )
    named = cells.select("device", "service").unique()
    named = named.with_columns(device_hash=stable_keys(named["device"]), service_id="service")
    chosen = pl.concat([each["device_hash", "service_id"] for each in (suspects.services, more)])
    chosen = named.join(chosen, on=chosen.columns, how="semi")
    return pl.concat([each["device", "service"] for each in (probed, chosen)]).unique()


def _fitted(
    every: pl.DataFrame, cells: pl.DataFrame, found: pl.DataFrame, devices: Devices
) -> tuple[SiteBaseline, list[dict[str, Any]]]:
    """From the `cells` that remain of `every` one, without the services that were `found`."""
    own = cells.filter(pl.col("device").is_not_null() & pl.col("owned"))
    own = pl.concat([own, _lasting_addresses(own)])
    totals = totals_of(own).sort(-pl.col("flows"), "device")
    busiest = totals.filter(pl.col("flows") >= MIN_FLOWS)["device"].head(MAX_PROFILES)
    fitted = fit_profiles(own.filter(pl.col("device").is_in(busiest.implode())))
    profiles = {device: fitted[device] for device in busiest}
    hardware = dict(own.drop_nulls("hardware").group_by("device").agg(pl.last("hardware")).rows())
    table = [
        {
            "device": device,
            "name": devices.naming.name_of(device, address, hardware.get(device)),
            "flows": flows,
            "hours": round(hours, 1),
            "services": services,
            "baseline": "own" if device in profiles else "site",
        }
        for device, address, flows, hours, services in totals.rows()
    ]
    known = frozenset(every.filter("owned")["device"].drop_nulls())
    known |= set(profiles)
    devices = devices.for_baseline(known, profiles)
    # An address that leaves its prefix for a profile of its own stays under the same suspicion.
    leaving = cells.filter(pl.col("pooled_address").is_in(list(profiles)))
    inherited = found.join(leaving.select("device", "pooled_address").unique(), on="device")
    left_out = LeftOut.of(
        pl.concat([found, inherited.select(device="pooled_address", service="service")])
    )
    return SiteBaseline(devices, fit_site_profile(cells), profiles, known, left_out), table


def _udp_servers(flows: pl.DataFrame, seen: pl.DataFrame) -> pl.Series:
    """Whatever answered a device of the site from a low port, its question seen or not."""
    answered = (pl.col("dst_port") < FIRST_HIGH_PORT) & ~pl.col("failed")
    server = pl.when(may_be_reply()).then(server_at("src")).when(answered).then(server_at("dst"))
    local_udp = seen["local_peer"] & (flows["protocol"] == "udp")
    rows = flows.with_columns(seen["failed"]).filter(local_udp)
    return rows.select(server).to_series().drop_nulls()


def _lasting_addresses(cells: pl.DataFrame) -> pl.DataFrame:
    """Cells of a prefix again, as those of each address that has enough for its own profile.

    An address that looks random may be a stable one (RFC 7217), and so stand for one device.
    """
    pooled = cells.filter(pl.col("pooled_address").is_not_null())
    lasting = pooled.filter(pl.col("count").sum().over("pooled_address") >= MIN_FLOWS)
    return lasting.with_columns(device="pooled_address")


def _check_enough(flows: int) -> None:
    if flows < _MIN_SITE_FLOWS:
        raise InputError(
            f"A baseline needs at least {_MIN_SITE_FLOWS} clean flows, and there are {flows}. "
            "Give it a day of logs."
        )


def _say_where_thin(baseline: SiteBaseline, table: list[dict[str, Any]]) -> None:
    hours = baseline.site.hours
    if not table:
        warn("The clean traffic has no device of its own, so there is only a site-wide baseline.")
    if not hours:
        warn("The clean traffic has no times, so the baseline cannot learn how busy a device is.")
    elif hours < _FULL_DAY:
        warn(
            f"The clean traffic covers only {hours:.1f} hours. What devices do once a day will "
            "look new; give it a whole day or more."
        )
    if few := [f"{row['name']} ({row['flows']})" for row in table if row["baseline"] == "site"]:
        warn(
            f"Too few flows (under {MIN_FLOWS}) for a baseline of their own, so the site-wide one "
            f"will judge {listed(few, quoted=False)}."
        )
    own = [row for row in table if row["baseline"] == "own"]
    if brief := [row["name"] for row in own if row["hours"] < min(hours, _FULL_DAY) / 10]:
        names = listed(brief, quoted=False)
        warn(f"Seen only briefly, so more of what they do may look new: {names}.")
