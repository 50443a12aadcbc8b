"""Small Zeek logs, written by hand for the tests of detection."""

import warnings
from pathlib import Path

import botsieve
from botsieve.monitoring.learning import learn_baseline
from botsieve.monitoring.state import State
from botsieve.monitoring.state_folder import read_store

DAY = 86400
T0 = 1_767_225_600  # 2026-01-01, the day of clean traffic
T1 = T0 + DAY
CAMERA, PLUG = "192.168.1.20", "192.168.1.30"
FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
)
HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + FIELDS.replace(" ", "\t") + "\n"


def line(
    time,
    source,
    target,
    port,
    proto="tcp",
    state="SF",
    sent=(6, 900),
    received=(5, 3000),
    lasting=0.2,
):
    payloads = (max(size - 40 * packets, 0) for packets, size in (sent, received))
    cells = (f"{time:.6f}", f"C{int(time * 1000)}", source, 40000 + int(time) % 20000, target, port)
    return (
        "\t".join(map(str, (*cells, proto, "-", lasting, *payloads, state, *sent, *received)))
        + "\n"
    )


def probe(time, source, target, port):
    return line(time, source, target, port, state="S0", sent=(1, 40), received=(0, 0))


def usual(start, camera=CAMERA, plug=PLUG, minutes=1440):
    """Every ten minutes the camera uses HTTPS, and the plug MQTT."""
    lines = []
    for time in range(start, start + 60 * minutes, 600):
        lines += [line(time, camera, "203.0.113.5", 443), line(time + 1, plug, "203.0.113.9", 1883)]
    return lines


def beacon(start, source=CAMERA, count=8, port=6667, every=300):
    return [line(start + every * n, source, "198.51.100.7", port) for n in range(count)]


def sweep(start, source=CAMERA, hosts=412):
    return [probe(start + n / 10, source, f"100.1.{n // 250}.{n % 250}", 23) for n in range(hosts)]


def upload(time, megabytes, source=CAMERA, target="198.51.100.7", port=443):
    size = int(megabytes * 10**6)
    packets = size // 1400
    return line(
        time,
        source,
        target,
        port,
        sent=(packets, size),
        received=(packets // 2, packets * 20),
        lasting=30,
    )


def spoofed(start, count, each=5, target=lambda n: f"198.18.0.{n % 250}", port=23, gap=0.01):
    sources = ((n, f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}") for n in range(count))
    return [
        probe(start + n * gap + k / 1000, at, target(n), port)
        for n, at in sources
        for k in range(each)
    ]


def write_in_order(path, *parts):
    path.write_text(HEADER + "".join(each for part in parts for each in part))
    return path


def naming(alerts, device, peer):
    """The alerts that name both."""
    theirs = (alert for alert in alerts if device in (alert.name, alert.address))
    return [alert for alert in theirs if peer in (each.address for each in alert.peers)]


def write(path, *parts):
    path.parent.mkdir(exist_ok=True)
    path.write_text(HEADER + "".join(sorted(each for part in parts for each in part)))
    return path


def write_leases(path, *leases):
    """Each is a time, a hardware address, an IP address, and whether it is a renewal."""
    rows = (
        f"{time}\t{mac}\t" + (f"{ip}\t{ip}\tACK\n" if renewal else f"-\t{ip}\tDISCOVER,ACK\n")
        for time, mac, ip, renewal in leases
    )
    path.parent.mkdir(exist_ok=True)
    names = "ts\tmac\tclient_addr\tassigned_addr\tmsg_types"
    path.write_text(f"#separator \\x09\n#path\tdhcp\n#fields\t{names}\n" + "".join(rows))
    return path


def learnt(sources, **site):
    from botsieve.features.site_options import SiteOptions

    with warnings.catch_warnings(action="ignore"):
        return botsieve.Detector([learn_baseline(sources, site=SiteOptions(**site)).baseline])


def forget(state):
    """Take from a state folder all that `detect` keeps for itself."""
    for path in Path(state).glob("detect.s*"):
        path.unlink()


def counted(state):
    """The flows that a state folder has saved as counted."""
    with read_store(state) as store:
        return State.load(store).ledger.flows
