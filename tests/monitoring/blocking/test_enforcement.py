"""Real nftables, Unbound and dnsmasq load the lists, and stop that traffic and no other.

Each runs in network namespaces of the test's own, from which nothing else can be reached.
"""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from monitoring.named_traffic import CLOUD, EVIL, STRANGER, Calls
from monitoring.traffic import PLUG, T1, usual

import botsieve
from botsieve.monitoring.blocking.entries import LONGEST_DOMAIN, Blocked, BlockList

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::botsieve.InputWarning")]
SHARED, STRANGER_6, CLOUD_6 = "203.0.113.9", "2001:db8:bad::7", "2001:db8:900d::5"
OTHER = "tenant.shared.example"
LONGEST = ".".join(["a" * 61] * 3 + ["_x" + "-" * 4, "example"])


@pytest.fixture(scope="module")
def found(model, tmp_path_factory):
    folder, calls = tmp_path_factory.mktemp("site"), Calls()
    times = [T1 + 7 + 300 * n for n in range(8)]
    calls.add(times, STRANGER, port=6667, lookup=EVIL).add(times, SHARED, port=6668, lookup=OTHER)
    calls.add(times, STRANGER_6, source="fd00::20", port=6669, sni="www.bank.example")
    calls.add(times, "198.51.100.8", port=6670, lookup=LONGEST)
    calls.add(times, "198.51.100.9", port=6671, lookup='x\n* cname .\n"}.bad.example')
    calls.ask(T1, "shop.shared.example", [SHARED], PLUG)
    calls.lines += usual(T1, minutes=60)
    detection = botsieve.detect(model, calls.save(folder / "logs"), state=folder / "state")
    botsieve.mark([each.id for each in detection.incidents], "bot", folder / "state")
    assert len(LONGEST) == LONGEST_DOMAIN
    return botsieve.block(folder / "state")


def in_namespace(program, role, *arguments):
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    needed = program, "ip", "unshare", "nsenter"
    if not all(shutil.which(each, path=path["PATH"]) for each in needed) or (
        subprocess.run(["unshare", "-Urn", "true"]).returncode
    ):
        reason = f"needs {', '.join(needed)}, and the right to make namespaces"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    command = ["unshare", "-Urn", sys.executable, Path(__file__).with_name("network.py"), role]
    done = subprocess.run(
        [*command, json.dumps(arguments)],
        capture_output=True, text=True, env=os.environ | path, timeout=120,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_nftables_stops_that_traffic_and_no_other(found):
    now = datetime.now(UTC)
    brief = BlockList(now, [Blocked(CLOUD, now + timedelta(seconds=3), "ab")], [], [])
    longest = BlockList(now, [Blocked(CLOUD, now + timedelta(days=365), "ab")], [], [])
    lists = [found, found, longest, BlockList(now, [], [], []), brief]
    steps = ["", *(each.text("nftables") for each in lists), 3]
    everyone = [STRANGER, STRANGER_6, CLOUD, CLOUD_6, SHARED]
    before, once, twice, other, emptied, briefly, after = in_namespace(
        "nft", "router", everyone, steps
    )
    assert before["reached"] == emptied["reached"] == after["reached"] == [everyone] * 2
    assert once["reached"] == [[CLOUD, CLOUD_6, SHARED]] * 2
    assert once == twice and "table inet own" in twice["rules"]
    assert other["reached"] == briefly["reached"] == [[STRANGER, STRANGER_6, CLOUD_6, SHARED]] * 2


@pytest.mark.parametrize(("program", "format"), [("unbound", "rpz"), ("dnsmasq", "dnsmasq")])
def test_a_resolver_stops_those_names_and_no_other(found, program, format, tmp_path):
    stopped = [EVIL, f"below.{EVIL}", OTHER, LONGEST]
    spared = ["evil.example.net", f"not{EVIL}", "www.bank.example", "shop.shared.example"]
    spared.append("bad.example")
    texts = [BlockList(found.made, [], [], []).text(format), *[found.text(format)] * 2]
    before, once, twice = in_namespace(program, program, str(tmp_path), texts, stopped + spared)
    assert before == dict.fromkeys(stopped + spared, "answered")
    assert once == twice == before | dict.fromkeys(stopped, "no such name")
