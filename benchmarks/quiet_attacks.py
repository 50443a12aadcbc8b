"""False alarms on clean devices, quiet attacks spliced into them, and `hunt` on infected captures.

python benchmarks/quiet_attacks.py alarms|attacks|hunt DIR [--set tuning|others] [--verbose]

DIR caches the captures' flows. The devices and attacks that are marked `tuning` are those on which
the settings were chosen.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from quiet_splicing import ADDRESS, DAY, attacks, between, device_address, moved, read, together

import botsieve
from botsieve.monitoring.behaviours import Severity

# Each has its files, whether it was used for tuning, and its network where that is public.
DEVICES = {
    "Tenvis camera": ("lsif/Tenvis_Cam", True, ()),
    "TP-Link bulb": ("lsif/tp-link_LightBulb", True, ()),
    "Blink camera 1": ("fit-iot/blink-cam-01.pcap.zst", True, ()),
    "Lockly hub": ("fit-iot/lockly-hub-01.pcap.zst", True, ()),
    "Goumia coffee maker": ("lsif/Goumia_Coffemaker", False, ()),
    "Ring doorbell": ("lsif/Ring_Doorbell", False, ()),
    "Blink camera 2": ("fit-iot/blink-cam-02.pcap.zst", False, ()),
    "Blink camera 3": ("fit-iot/blink-cam-03.pcap.zst", False, ()),
    "Ultraloq hub": ("fit-iot/ultraloq-hub-01.pcap.zst", False, ()),
    "Nest smoke alarm": ("small-labs/unsw-2014-nest-protect-*", False, "129.94.5.90/32"),
}
# These last about a day or less, so each learns from its first half.
BRIEF = {
    "Hue bridge": ("small-labs/iot23-4-1-hue.pcap.zst", True, ()),
    "Door sensor": ("small-labs/door-sensor-2024.pcapng.zst", False, ()),
    "Smart plug": ("small-labs/smart-plug-2022-passive.pcap.zst", False, ()),
    "LIFX bulb": ("unsw/lifx-16-10-11.pcap.zst", False, ()),
}
COMPUTERS = {
    "Ubuntu laptop": ("ctu-normal/ubuntu-2023-02-20", True, ()),
    "CTU-Normal-40": ("ctu-normal/CTU-Normal-40", True, "147.32.81.167/32"),
    "Browsing by proxy": ("rita/proxy_rolling", True, ()),
    "CTU-Normal-42": ("ctu-normal/CTU-Normal-42", False, "147.32.83.234/32"),
    "CTU, 2013": ("ctu-normal/2013-10-21_capture-1.binetflow.gz", False, "147.32.83.53/32"),
}
# Each with the infected device's address.
INFECTED = {
    "Torii 20-1": ("iot-23/*Capture-20-1", True, "192.168.100.103"),
    "Mirai 34-1": ("iot-23/*Capture-34-1/conn*", True, "192.168.1.195"),
    "IoT scan": ("stratosphere/iot-scan.pcap.zst", True, "192.168.2.16"),
    "HTTPS beacon": ("stratosphere/https-beacon.pcap.zst", True, "147.32.80.37"),
    "SSH guessing": ("stratosphere/ssh-brute-force.pcap.zst", True, "147.32.80.40"),
    "Botnet-4": ("stratosphere/botnet-4", True, "10.0.2.19"),
    "RITA's proxied beacon": ("rita/proxy", True, "10.136.0.18"),
    "Tinba": ("stratosphere/tinba.*", True, "10.0.2.108"),
    "Torii 21-1": ("iot-23/*Capture-21-1", False, "192.168.100.113"),
    "Mirai 44-1": ("iot-23/*Capture-44-1", False, "192.168.1.199"),
    "Nmap": ("stratosphere/nmap-scan", False, "172.16.1.11"),
    "Sality": ("stratosphere/sality.binetflow.gz", False, "192.168.1.128"),
    "Botnet-207": ("stratosphere/botnet-207-1.binetflow.gz", False, "192.168.1.110"),
    "Windows bot": ("stratosphere/win-10.0.2.16", False, "10.0.2.16"),
    "dns2tcp": ("dns-tunnel/dns2tcp-key.*", False, "192.168.68.114"),
}


def chosen(table, args):
    return {n: e for n, e in table.items() if args.set in (None, "tuning" if e[1] else "others")}


def serious(incidents):
    return [each for each in incidents if each.severity >= Severity.MEDIUM]


def without_names(traffic):
    return replace(traffic, names=None)


def skipped(traffic, args):
    """Without its first days, as far as three are left."""
    first, last = traffic.flows["start"].min(), traffic.flows["start"].max()
    days = min(args.skip, max((last - first) // DAY - 3, 0))
    return between(traffic, first + days * DAY, last + DAY)


def learnt(traffic, home_net):
    """The baseline of the first day, or of the first half if that is shorter; and its end."""
    first, last = traffic.flows["start"].min(), traffic.flows["start"].max()
    cut = first + (DAY if last - first > 1.5 * DAY else (last - first) / 2)
    return botsieve.train(baseline=between(traffic, first, cut), home_net=home_net).detector, cut


def show(incidents, args):
    for each in incidents[: args.verbose]:
        print(f"      {each.severity.word} {each.name} {each.behaviour}: {each.reason[:260]}")


def alarms(args):
    for kind, table in (("IoT", DEVICES), ("brief IoT", BRIEF), ("computers", COMPUTERS)):
        for names in (True, False):
            total, days = Counter(), 0.0
            for name, (files, _, home_net) in chosen(table, args).items():
                traffic = skipped(read(files, args.dir), args)
                traffic = traffic if names else without_names(traffic)
                try:
                    detector, cut = learnt(traffic, home_net)
                except botsieve.InputError as error:
                    print(f"  {name}: {error}")
                    continue
                last = traffic.flows["start"].max()
                found = botsieve.detect(detector, between(traffic, cut, last + DAY)).incidents
                counts = Counter(each.severity.word for each in found)
                total, days = total + counts, days + (last - cut) / DAY
                print(f"  {name}: {(last - cut) / DAY:.1f} days, {dict(counts)}")
                show(found, args)
            rate = (total["medium"] + total["high"]) / days
            mode = "names" if names else "no names"
            print(f"{kind}, {mode}: {days:.1f} days, {dict(total)}; {rate:.3f} a day\n")


def spliced(args):
    caught = defaultdict(list)
    for name, (files, _, home_net) in chosen(DEVICES, args).items():
        whole = skipped(read(files, args.dir), args)
        for names in (True, False):
            traffic = whole if names else without_names(whole)
            detector, cut = learnt(traffic, home_net)
            onset = cut + timedelta(hours=args.after, minutes=7)
            clean = between(traffic, cut, onset + DAY)
            for attack in attacks(whole, onset, args.dir, names=names):
                if args.set == "tuning" and not attack.tuning:
                    continue
                found = botsieve.detect(detector, together([clean, attack.traffic])).incidents
                hit = any(
                    peer.address == ADDRESS or attack.is_named(peer.name)
                    for each in serious(found)
                    for peer in each.peers
                )
                caught[names, attack.name].append(hit)
                if not hit:
                    print(f"  missed: {name}, {'names' if names else 'no names'}, {attack.name}")
                    show(found, args)
    for names in (True, False):
        rows = {attack: hits for (mode, attack), hits in caught.items() if mode == names}
        for attack, hits in rows.items():
            print(f"  {attack}: {sum(hits)} of {len(hits)}")
        hits = [hit for each in rows.values() for hit in each]
        print(f"{'names' if names else 'no names'}: {sum(hits)} of {len(hits)}\n")


def hunted(args):
    clean, start = [], None
    for number, (name, (files, _, home_net)) in enumerate(chosen(DEVICES | BRIEF, args).items()):
        traffic = read(files, args.dir)
        for each in (traffic, without_names(traffic)):
            found = botsieve.hunt(each, home_net=home_net).incidents
            print(f"  {name}: {dict(Counter(a.severity.word for a in found))}")
            show(found, args)
        first = traffic.flows["start"].min()
        start = start or first
        day = between(traffic, first, first + 2 * DAY)
        clean.append(moved(day, start - first, {device_address(traffic): f"10.9.9.{number + 1}"}))
    for name, (files, _, home_net) in chosen(COMPUTERS, args).items():
        found = botsieve.hunt(read(files, args.dir), home_net=home_net).incidents
        print(f"  {name}: {dict(Counter(a.severity.word for a in found))}")
        show(found, args)
    firsts = 0
    for name, (files, _, address) in (cases := chosen(INFECTED, args)).items():
        traffic = read(files, args.dir)
        traffic = moved(traffic, start - traffic.flows["start"].min(), {})
        found = botsieve.hunt(together([*clean, traffic])).incidents
        first = bool(found) and found[0].address == address
        firsts += first
        print(f"  {name}: {'first' if first else 'NOT first'}, {found[0].severity.word}")
        show(found, args)
    print(f"ranked first: {firsts} of {len(cases)}")
    found = botsieve.hunt(read("rita/missing_host", args.dir)).incidents
    ranks = [n for n, a in enumerate(found, 1) if "73.54.23.243" in (p.address for p in a.peers)]
    print(f"RITA's inbound beacon is at ranks {ranks} of {len(found)}")
    show(found, args)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", choices=(runs := {"alarms": alarms, "attacks": spliced, "hunt": hunted})
    )
    parser.add_argument("dir", type=Path)
    parser.add_argument("--set", choices=("tuning", "others"))
    parser.add_argument("--skip", type=float, default=0, help="days to drop before training")
    parser.add_argument("--after", type=float, default=3, help="hours from training to an attack")
    parser.add_argument("--verbose", type=int, default=0, help="incidents to print for each run")
    arguments = parser.parse_args()
    arguments.dir.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", botsieve.InputWarning)
    runs[arguments.what](arguments)
