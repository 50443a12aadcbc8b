"""Threat lists in every layout. What is read must match, and never the site's own addresses."""

import harness
import polars as pl

with harness.instrumented():
    from monitoring.intel.test_lists import FEEDS

    from botsieve.flows.addresses import as_numbers, folded
    from botsieve.monitoring.intel import matching
    from botsieve.monitoring.intel.indicators import read_indicators

TEXTS = [text for text, _ in FEEDS.values()]
OWN = ["10.0.0.1", "192.168.1.1", "127.0.0.1", "0.0.0.0", "fe80::1", "::1", "224.0.0.251"]
PEERS = pl.Series([*OWN, "198.51.100.7", "203.0.113.200", "2001:db8:bad::1", "8.8.8.8"])
NAMES = pl.Series(["evil.example", "a.other.example", "good.example", "localhost"])
harness.CELLS += [
    "::/0",
    "1.2.3.4/33",
    "8.8.8.8/8",
    "1.2.3.4-::1",
    "9.9.9.9-1.1.1.1",
    "[::1]:99999",
]
harness.CELLS += ["http://", "a.b:65536", "\u00e9.example", "||", "$origin (.", "256.1.1.1/8", "ip"]
harness.CELLS += ["2001:db8::/16", "2001:db8::-2001:db9::", "::ffff:8.8.8.8/120", "1.zz.rpz-ip"]


def read(choose, folder):
    text = "".join(choose.pick(TEXTS) for _ in range(choose.pick([1, 1, 2])))
    (path := folder / "list").write_bytes(harness.edited(text, choose))
    lists = [read_indicators(path)]
    found = matching.listed_addresses(lists, folded(as_numbers(PEERS)), PEERS)
    assert not found.keys() & OWN
    for address, listings in found.items():
        assert list(matching.address_matches(address, 23, listings))
    for name, listings in matching.listed_names(lists, NAMES).items():
        list(matching.name_matches(name, False, listings))
    for ranges in lists[0].ranges_4, lists[0].ranges_6:
        for at in range(min(len(ranges), 5)):
            ranges.entry(at)


if __name__ == "__main__":
    harness.run(read)
