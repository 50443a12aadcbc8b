"""A federation's folder with generated sites, written as a coordinator would write it."""

from datetime import timedelta

from botsieve.deployment import admin
from botsieve.deployment.documents import Roster, Seat, now
from botsieve.deployment.folder import Folder
from botsieve.deployment.reported_incidents import SiteIncidents, report_path
from botsieve.deployment.status import SiteStatus, Status
from botsieve.federation.approvals.objections import Dispute, Effect, Proposal

# A site's name cannot hold markup, but it can look like an address, be long, or run leftwards.
LIAR, CLAIMANT, LEFTWARD = "www.evil.example", "admin@" + "W" * 58, "\u0645\u0635\u0646\u0639-1"
CLASS = "<a href=//evil.example onfocus=alert(1)>\"'{{7*7}}&x=#/"
DEVICE = "<img src=x onerror=alert(1)>https://evil.example/\u202e" + "W" * 150
PEER = "c2.evil.example"
REASON = f"it calls benign what 12 other sites call {CLASS}"


def plant(number):
    return f"plant-{number:04}"


def tally(behaviour, severity="high", open=1, **more):
    usual = {"closed": 0, "first": now() - timedelta(hours=5), "last": now()}
    return usual | {"behaviour": behaviour, "severity": severity, "open": open} | more


def build(path, count):
    """Of the plants, each tenth is offline, each fourth knows mirai, and the first is revoked."""
    admin.init(path, "127.0.0.1", 8443)
    folder, plants = Folder(path), [plant(n) for n in range(count - 3)]
    seats = {
        name: Seat(key=f"key {n}", invited=now())
        for n, name in enumerate([*plants, LIAR, CLAIMANT, LEFTWARD])
    }
    seats[plant(0)].revoked, seats[LEFTWARD].approved = now(), {CLASS: now()}
    Roster(sites=seats).write(folder.roster)

    def site(name, attacks, online=True, **more):
        seen = now() - timedelta(hours=0 if online else 7)
        more |= {"last_seen": seen, "has_model": online, "own_model": True, "rows": 20_000}
        more = {"classes": ["benign", *attacks], "last_round": 240, "weight": 0.1} | more
        return SiteStatus(name=name, attacks=attacks, online=online, **more)

    effects = (Effect(plant(1), "benign", 40, 0.02),)
    Status(
        model_round=240,
        running=True,
        activity="idle",
        sites=[
            *(
                site(p, ["scan", *["mirai"] * (n % 4 == 0)], n % 10 > 0)
                for n, p in enumerate(plants)
            ),
            site(LIAR, ["its own"], flagged=True, reason=REASON, weight=0),
            site(CLAIMANT, [CLASS]),
            site(LEFTWARD, [CLASS]),
        ],
        disputes=[Dispute(("mirai", CLASS), (tuple(plants[4::4]), (LEFTWARD,)))],
        proposals=[Proposal(CLAIMANT, CLASS, 150, ("tcp to port 443, SF",), effects)],
    ).write(folder.status)
    folder.checkpoints.mkdir()
    for number in (100, *range(141, 241)):  # only their names are read, short of a rollback
        (folder.checkpoints / f"round-{number:09}").touch()
    reports = {
        name: [tally("host-scan", "low", 0, closed=2, peers=["old.example"])] for name in plants
    }
    for name in plant(0), plant(1), plant(10), LIAR:
        reports[name] = [tally("beacon", open=2, attack=CLASS, devices=[DEVICE], peers=[PEER])]
    reports[LEFTWARD] = [tally("flood", "medium", 9, peers=["alone.example"])]
    folder.incidents.mkdir()
    for name, tallies in reports.items():
        report = SiteIncidents(site=name, received=now(), token="", tallies=tallies)
        report_path(folder, seats[name].key).write_text(
            '{"botsieve": "incident report", "version": 1, ' + report.model_dump_json()[1:]
        )  # unlike `write`, this does not wait for the disk a thousand times
    return folder


def addresses():
    """A path and a query for every page."""
    yield from ((path, {}) for path in ("/", "/sites", "/attacks", "/attacks/disputed", "/rounds"))
    yield from ((f"/incidents{view}", {}) for view in ("", "/attacks", "/peers"))
    yield from (("/site", {"name": name}) for name in (LIAR, CLAIMANT, LEFTWARD, plant(0)))
    yield "/sites", {"attack": CLASS}
    yield "/incidents", {"attack": CLASS}
    yield "/approve", {"site": CLAIMANT, "class": CLASS}
    yield "/withdraw", {"site": LEFTWARD, "class": CLASS}
    yield "/revoke", {"site": LIAR}
    yield "/rollback", {"round": 100}
