"""The cases of everything.py that run a site: names, analysers, sinks, the history and the console.

It imports nothing heavy, so that the runner's memory is not counted.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

from everything_files import ONCE, SMALL, Case
from loopback import fetch, metrics, wait_until

import botsieve

AXES = ("site", "devices", "peers", "names")  # inputs in which these grow with the rows
ANALYSERS = (
    "beacon", "botnet-service", "dns-tunnel", "flood", "generated-domains", "long-connection",
    "new-peer", "now-browsing", "password-guessing", "scan", "volume",
)  # fmt: skip
LISTS = ("addresses", "networks", "domains", "hosts", "rpz", "urls")
SITE_PAGES = (
    "/", "/?view=all&q=nothing", "/changes", "/incidents/{f.incident}", "/decisions", "/devices",
    "/device?key=00:17:88:00:00:00", "/health",
)  # fmt: skip
FLEET_PAGES = (
    "/", "/sites", "/site", "/attacks", "/attacks/disputed", "/incidents", "/incidents/attacks",
    "/incidents/peers", "/rounds", "/approve", "/withdraw", "/revoke", "/rollback",
)  # fmt: skip
_ENOUGH_TO_FIND = 20_000  # rows
consoles = ExitStack()


@cache
def visitor(folder):
    """A client that has logged in to this folder's console, which serves until `consoles` close."""
    import httpx

    from botsieve.console.api import serving

    console = consoles.enter_context(serving(folder, 0))
    client = consoles.enter_context(httpx.Client(base_url=console.url, trust_env=False, timeout=60))
    client.post("/login", data={"secret": console.secret_file.read_text()})
    return client


def has_counted_all(f):
    return metrics(f.port)["botsieve_flows_total"] >= f.flows


def watch(f, state=None):
    stop = threading.Event()
    settings = {"state": state or f.out / "state", "metrics": f.port, "console": False}
    with ThreadPoolExecutor() as pool:
        service = pool.submit(botsieve.watch, f.input, stop=stop, **settings)
        wait_until(lambda: has_counted_all(f), lambda: not service.done())
        stop.set()
        assert service.result().flows == f.flows


def _watch(source):
    command = "watch {f.input} --state {f.out}/state --metrics {f.port} --console off"
    return Case(f"watch {source}", source, "logs", command, watch, is_done=has_counted_all)


def _hunt(name, source, floor="logs", *, needs=(), **options):
    def call(f):
        return botsieve.hunt(f.input, **{k: value.format(f=f) for k, value in options.items()})

    command = " ".join(["hunt {f.input}", *(f"--{k} {value}" for k, value in options.items())])
    return Case(name, source, floor, command, call, needs)


def _learn(source):
    def call(f):
        return botsieve.train(baseline=f.input, out=f.out / "model")

    command = "train --baseline {f.input} --out {f.out}/model"
    return Case(f"train baseline {source}", source, "logs", command, call)


def _analyser(name):
    """Traffic that is nearly all of the kind that it looks for."""

    def call(f):
        # Most analysers speak in a hunt, and these two only of a device that has been learnt.
        if name in ("new-peer", "now-browsing"):
            found = botsieve.detect(f["site_baseline"], f.input)
        else:
            found = botsieve.hunt(f.input)
        has_found = any(name in each.parts for each in found.incidents)
        assert has_found or f.rows < _ENOUGH_TO_FIND, "the input no longer sets it to work"

    return Case(f"analyser {name}", name, "logs", None, call, ("site_baseline",))


def _intel(layout):
    """Here `rows` are the entries of a list. The traffic is the same 100 flows at every size."""

    def call(f):
        return botsieve.hunt(f.folder / str(SMALL) / "site", intel=f.input)

    command = f"hunt {{f.folder}}/{SMALL}/site --intel {{f.input}}"
    return Case(f"intel {layout}", f"list_of_{layout}", "lines", command, call, ("site",))


def _sink(name):
    def call(f):
        assert not botsieve.detect(f.model, f.input, notify=getattr(f, name)).problems

    command = f"detect {{f.model}} {{f.input}} --notify {{f.{name}}}"
    return Case(f"sink {name}", "crowded", "zeek", command, call, ("models",))


def _of_history(name, words, call):
    return Case(name, "watched", "history", f"{words} --state {{f.input}}", call, ("devices",))


def _block(layout):
    def call(f):
        return botsieve.block(f.input).text(layout)

    return _of_history(f"block {layout}", f"block --format {layout}", call)


def _site_page(address):
    def call(f):
        visitor(f.input).get(address.format(f=f)).raise_for_status()

    name = f"page {address.partition('{')[0].partition('key')[0].rstrip('?')}"
    return Case(name, "watched", "static_file", None, call, ("devices",))


def _fleet_page(path):
    def call(f):
        from generated_fleet import addresses

        query = next(query for each, query in addresses() if each == path)
        visitor(f.input).get(path, params=query).raise_for_status()

    return Case(f"fleet page {path}", "fleet", "static_file", None, call)


def _console(name, source, needs=()):
    def is_done(f):
        return fetch(f.port, "/login")

    command, floor = "console {f.input} --listen {f.port}", "import uvicorn, starlette, jinja2"
    return Case(name, source, floor, command, None, needs, ONCE, is_done=is_done)


SITE_CASES = [
    *(_hunt(f"hunt {axis}", axis) for axis in AXES),
    _hunt("hunt crowded", "crowded", "zeek"),
    _hunt("hunt json logs", "site_as_json", "json_logs"),
    _hunt("hunt eve", "site_as_eve", "ndjson"),
    _hunt("hunt capture", "capture", "nfstream"),
    _hunt("hunt owners", "devices", asn="{f[owners]}", needs=("owners",)),
    _hunt("analyser threat-list", "peers", intel="{f[list_of_peers]}", needs=("list_of_peers",)),
    Case("hunt report", "devices", "logs", "hunt {f.input} --report {f.out}/report.html"),
    *map(_watch, AXES),
    *map(_learn, AXES[1:]),
    *map(_analyser, ANALYSERS),
    *map(_intel, LISTS),
    *map(_sink, ("webhook", "syslog")),
    Case("notify", None, "import apprise", "notify {f.webhook} {f.syslog}", rows=ONCE),
    _of_history("incidents", "incidents", lambda f: botsieve.incidents(f.input, limit=50)),
    _of_history("incidents all", "incidents --json", lambda f: botsieve.incidents(f.input)),
    _of_history(
        "incidents of a peer",
        "incidents --peer example.org",
        lambda f: botsieve.incidents(f.input, peer="example.org"),
    ),
    *map(_block, ("list", "nftables", "rpz", "dnsmasq")),
    _console("console", "watched", ("devices",)),
    _console("console of a fleet", "fleet"),
    *map(_site_page, SITE_PAGES),
    *map(_fleet_page, FLEET_PAGES),
]
