"""What users write or point to: label rules, allow-lists, device lists, dhcp.log, and the
settings of `watch`."""

import json
import os
from contextlib import suppress

import harness
from flows import writers

with harness.instrumented():
    from botsieve import read_flows
    from botsieve.console.access import Access
    from botsieve.features.context.devices import Devices
    from botsieve.features.context.observer import Observer
    from botsieve.features.context.site_files import devices_of
    from botsieve.features.site_options import SiteOptions
    from botsieve.flows.collector.listening import Listening
    from botsieve.flows.datasets.label_rules import LabelRules
    from botsieve.flows.options import ReadOptions
    from botsieve.monitoring.behaviours import BEHAVIOURS
    from botsieve.monitoring.outputs.receivers import sinks_of
    from botsieve.monitoring.suppression.allow_list import read_allow_list
    from botsieve.watching.settings import settings_of

import polars as pl

FLOWS = read_flows(pl.DataFrame(writers.invent(25)))
SEEN = FLOWS.hstack(Observer(Devices()).observe(FLOWS))
RULES = {
    "label": "mirai", "addresses": ["10.0.0.0/29", "2001:db8::/32"], "peers": "198.51.100.7",
    "direction": "both", "ports": [23, "80-90"], "protocols": ["tcp", 17],
    "start": "2026-01-15T12:00:00", "end": "2026-01-16",
}  # fmt: skip
ALLOW = {
    "device": ["cam", "10.0.0.1"], "network": "198.51.100.0/24", "port": [23, "80-90"],
    "behaviour": "port-scan", "expires": "2999-01-01", "reason": "inventory",
}  # fmt: skip
WATCH = {
    "input": ["logs"], "state": "~/state", "allow": "allow.toml", "netflow": 2055, "site": "a",
    "exporters": "10.0.0.0/24", "console": "127.0.0.1:8470", "console-proxy": "https://a.example",
    "console_host_name": ["a.example"], "notify": ["syslog+tcp://127.0.0.1:514"], "silence": 900,
    "notify_severity": "High", "report_incidents": True,
}  # fmt: skip
BARE = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "9999-12-31", "00:00:00"]
BARE += ["true", "-1", "1.5", "nan", "[]", "[[]]", "{}", "{a=1}", "0xffffffffffffffffff"]
DEVICES = [
    "name,mac,ip,kind\ncam,02:00:00:00:00:01,10.0.0.1,\nhub,02-00-00-00-00-02,10.0.0.2,nat\n",
    "# hosts\n10.0.0.1 cam\n2001:db8::1 plug router\n",
]
LEASE = {
    "ts": 1768478340.5, "mac": "02:00:00:00:00:01", "client_addr": "10.0.0.1",
    "assigned_addr": "10.0.0.2", "msg_types": "ACK",
}  # fmt: skip
LEASES = ["#fields\t" + writers.table([LEASE] * 4, "\t"), (json.dumps(LEASE) + "\n") * 4]


def toml(heading, rule, choose):
    """Edits that keep the syntax, mostly, since that is tomllib's to check."""
    values = {key: json.dumps(value) for key, value in rule.items()}
    for _ in range(choose.below(4)):
        key, text = choose.pick(list(rule)), json.dumps(choose.cell())
        values[key] = choose.pick([text, f"[{text}]", choose.pick(BARE), None])
    text = heading + "".join(f"\n{key} = {value}" for key, value in values.items() if value)
    return text.encode() if choose.below(4) else harness.edited(text, choose)


def watch(path):
    """As far as settings are taken before anything is opened."""
    chosen = settings_of(path, {})
    for name in filter(None, [*chosen.input, chosen.state, chosen.allow]):
        with suppress(OSError):
            os.stat(name)
    if chosen.netflow:
        Listening.parse(chosen.netflow, chosen.exporter)
    if isinstance(chosen.console, str):
        assert Access.parse(
            chosen.console, proxy=chosen.console_proxy, host_names=chosen.console_host_name
        ).url
    sinks_of(chosen.notify)


def read(choose, folder):
    kind, path = choose.below(6), folder / "settings"
    if kind >= 4:
        path.write_bytes(toml(choose.pick(["", "[watch]"]), WATCH, choose))
        watch(path)
    elif kind == 0:
        path.write_bytes(toml('default = "benign"\n[[rule]]', RULES, choose))
        options = ReadOptions(timezone=choose.pick([None, "Asia/Tokyo"]))
        LabelRules(path, options).apply(FLOWS, "flows")
    elif kind == 1:
        path.write_bytes(toml("[[allow]]", ALLOW, choose))
        allow = read_allow_list(path, list(BEHAVIOURS))
        allow.allowed(SEEN, Devices())
    else:
        path.write_bytes(harness.edited(choose.pick(DEVICES if kind == 2 else LEASES), choose))
        site = SiteOptions(devices=path) if kind == 2 else SiteOptions(dhcp=path)
        Observer(devices_of(site, [])).observe(FLOWS)


if __name__ == "__main__":
    harness.run(read)
