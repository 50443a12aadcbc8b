"""Calls to the coordinator, reports of incidents and shared peers. No socket is opened."""

import asyncio
import json
import logging
from types import SimpleNamespace

import harness
from archives import edit_settings

with harness.instrumented():
    from botsieve.deployment.incident_collector import _checked
    from botsieve.deployment.reported_incidents import SiteIncidents, at_several_sites
    from botsieve.errors import InputError
    from botsieve.monitoring.blocking.entries import kind_of
    from botsieve.site_state.shared_peers import SharedPeers, fit_to_share
    from botsieve.transport import keys, wire
    from botsieve.transport.https import protocol
    from botsieve.transport.https.hub import Hub
    from botsieve.transport.https.sessions import Connection

logging.disable()
protocol.HOLD_SECONDS = 0
ROSTER = SimpleNamespace(keys={name: keys.public_pem(keys.new_key()) for name in "ab"})
PRINTS = [wire.fingerprint(key.encode()) for key in ROSTER.keys.values()]
PATHS = [protocol.CERTIFICATE, protocol.WORK, protocol.REPLY, "/v1/fleet/activate-node", "/"]
PEERS = ["198.51.100.7", "2001:db8::1", "evil.example", "a.b.evil.example"]
TALLY = {"behaviour": "flood", "attack": "mirai", "severity": "high", "open": 1, "closed": 0}
TALLY |= dict.fromkeys(("first", "last"), "2026-01-01T00:00:00Z")
TALLY |= {"devices": ["cam"], "peers": PEERS}


def edited(content, choose):
    content = json.loads(json.dumps(content))
    for _ in range(choose.below(3)):
        edit_settings(content, choose)
    text = json.dumps(content)
    return text.encode() if choose.below(3) else harness.edited(text, choose)


async def call(hub, connection, choose):
    body = choose.pick([edited(protocol.News().model_dump(), choose), PRINTS[1].encode(), b"reply"])
    pending = hub._sessions["b"].pending
    headers = {"content-length": str(len(body)), protocol.REQUEST_HEADER: pending.id}
    if choose.below(3) == 1:  # h11 has checked any length
        name = choose.pick(["flwr-public-key", "transfer-encoding", protocol.REQUEST_HEADER])
        headers[name] = choose.cell()
    scope = {"type": "http", "method": choose.pick(["POST"] * 7 + ["GET"])}
    scope |= {"path": choose.pick(PATHS), "state": {"connection": connection}}
    scope |= {"headers": [(k.encode(), v.encode(errors="replace")) for k, v in headers.items()]}
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    await hub(scope, receive, send)
    assert sent[0]["status"] < 500
    assert not any(b"for b alone" in each.get("body", b"") for each in sent)


async def beside_a_request(choose):
    """Neither a stranger nor another site can read or answer it, even knowing its id."""
    hub = Hub(lambda: ROSTER, lambda: None)
    hub.presences()["b"].lease = float("inf")
    asking = asyncio.create_task(hub.exchange({"b": (b"for b alone", 100)}, 60))
    await asyncio.sleep(0)
    connection = Connection(None, choose.pick([PRINTS[0], "", "revoked"]))
    hub.connected(connection)
    for _ in range(1 + choose.below(3)):
        await call(hub, connection, choose)
    assert hub._sessions["b"].pending and not hub.presences()["b"].last_seen
    await hub.release()
    await asking


def calls(choose, _):
    asyncio.run(beside_a_request(choose))


def reports(choose, folder):
    """One that is taken must open again as it was, and hold only plain text."""
    if report := _checked("a", edited({"tallies": [TALLY] * 2, "omitted": 0}, choose), "token"):
        report.write(folder / "report")
        try:
            assert SiteIncidents.read(folder / "report") == report
        except InputError as error:
            raise AssertionError(error) from error
        at_several_sites([report])
        for tally in report.tallies:
            texts = [tally.behaviour, tally.attack or "", *(tally.devices or ())]
            assert all(map(str.isprintable, texts)) and all(map(kind_of, tally.peers or ()))


def peers(choose, folder):
    offered = harness.edited("\n".join(PEERS), choose).decode(errors="surrogateescape").split("\n")
    fit = fit_to_share(offered)
    assert fit_to_share(fit) == fit and all(map(kind_of, fit)), fit
    published = json.loads(SharedPeers.of({"0123456789abcdef": fit}).to_bytes())
    (folder / "peers").write_bytes(edited(published, choose))
    SharedPeers.read(folder / "peers").to_bytes()


if __name__ == "__main__":
    harness.run_any([calls, reports, peers])
