"""A small generated site with names: two clean days, and then a day with incidents."""

import json
import random
import warnings

from monitoring.named_traffic import Calls
from monitoring.traffic import DAY, sweep, upload

import botsieve

# Markup, a link, a terminal's escape, a change of direction, a template, and a very long word.
HOSTILE = "<img src=x onerror=alert(1)><a href=//evil.test>\"'\x1b[2J\u202e{{7*7}}; ok" + "w" * 60
C2, C2_ADDRESS = "update.cdn-telemetry.example", "198.51.100.7"
# A name, a host name, the start of a hardware address, a domain, a port, and seconds between calls.
DEVICES = (
    ("hall camera", "ipc-2041", "44:19:b6", "relay.camera-cloud.example", 443, 240),
    ("yard camera", "ipc-2077", "44:19:b6", "relay.camera-cloud.example", 443, 240),
    ("boiler", "thermostat", "18:b4:30", "mqtt.heating.example", 8883, 600),
    ("kitchen plug", "hs110", "50:c7:bf", "iot.plugs.example", 443, 900),
    ("lobby screen", "signage-1", "b8:27:eb", "content.signage.example", 443, 300),
    (None, "hue-bridge", "00:17:88", "bridge.lights.example", 443, 450),
)
ADDRESSES = [f"192.168.1.{20 + n}" for n in range(len(DEVICES))]
KEYS = [f"{device[2]}:3a:10:{n:02x}" for n, device in enumerate(DEVICES)]


def ordinary(start, seconds):
    calls, dice = Calls(), random.Random(1)
    for n, (*_, domain, port, gap) in enumerate(DEVICES):
        at = 0
        # At random, since evenly varied gaps would be a beacon, and half as often at night.
        while (at := at + dice.expovariate(1 / gap) * (1 + (at % DAY < DAY / 2))) < seconds:
            sent = (6, int(900 * dice.uniform(0.8, 1.3)))
            cloud = f"203.0.113.{5 + max(n, 1)}"
            calls.add([start + at], cloud, source=ADDRESSES[n], port=port, lookup=domain, sent=sent)
    return calls


def saved(calls, folder, start, hostile=False):
    calls.save(folder)
    leases = (
        {"ts": start, "mac": key, "assigned_addr": address, "msg_types": ["ACK"]}
        | {"host_name": HOSTILE if hostile else device[1]}
        for device, key, address in zip(DEVICES, KEYS, ADDRESSES, strict=True)
    )
    (folder / "dhcp.log").write_text("".join(json.dumps(lease) + "\n" for lease in leases))
    return folder


def build(folder, end, *, hostile=False):
    """Leave `model`, `devices.csv`, the logs in `later`, and `state`, for traffic up to `end`."""
    start, listed = end - 4 * DAY, folder / "devices.csv"
    pairs = zip(DEVICES, KEYS, strict=True)
    listed.write_text("".join(f"{device[0]},{key}\n" for device, key in pairs if device[0]))
    clean = saved(ordinary(start, 2 * DAY), folder / "clean", start)
    later = ordinary(start + 2 * DAY, 2 * DAY)
    for n, hours in (0, 9), (1, 3):
        times = range(end - hours * 3600, end, 180)
        small = {"sent": (4, 310), "received": (3, 190)}
        later.add(times, C2_ADDRESS, source=ADDRESSES[n], port=6667, lookup=C2, **small)
    later.lines += sweep(end - 5400, ADDRESSES[0])
    later.lines += [
        upload(end - 20_000 + 60 * n, 90, ADDRESSES[4], "198.51.100.44") for n in range(4)
    ]
    later.add(range(end - 7000, end, 900), "203.0.113.6", source="192.168.1.77")
    odd = {"source": ADDRESSES[3], "lookup": DEVICES[3][3], "received": (900, 900_000)}
    later.add(range(end - 30_000, end - 28_000, 60), "203.0.113.8", **odd)
    if hostile:
        times = range(end - 9000, end, 120)
        later.add(
            times, "198.51.100.9", source=ADDRESSES[2], port=4444, lookup=HOSTILE + ".example"
        )
        later.add(times, "198.51.100.10", source=ADDRESSES[5], port=4445, sni=HOSTILE + ".example")
    saved(later, folder / "later", start + 2 * DAY, hostile)
    with warnings.catch_warnings(action="ignore"):
        botsieve.train(baseline=clean, devices=listed, out=folder / "model")
        site = HOSTILE if hostile else "plant-1"
        botsieve.detect(folder / "model", folder / "later", state=folder / "state", site=site)
    return folder
