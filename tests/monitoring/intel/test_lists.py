import gzip
import zipfile

import numpy as np
import polars as pl
import pytest

from botsieve.errors import InputError, InputWarning
from botsieve.flows.addresses import as_numbers, folded
from botsieve.monitoring.intel import indicators
from botsieve.monitoring.intel.indicators import read_indicators
from botsieve.monitoring.intel.matching import listed_addresses, listed_names

A, B, SIX = "198.51.100.7", "203.0.113.200", "2001:db8:bad::1"
EVIL, OTHER = "evil.example", "other.example"
# No list below means any of these, though many hold them.
INNOCENT = ["203.0.114.0", "2001:db8:bae::", "10.1.1.1", "127.0.0.1", "0.0.0.0", "224.0.0.251"]
INNOCENT += ["good.example", "notevil.example", "win.vidar", "putty.exe", "localhost.localdomain"]

FEEDS = {
    "plain": (f"# see good.example\n\n{A}  # good.example\n{EVIL}\n{SIX}\n", {A, EVIL, SIX}),
    "counts": (f"{A}\t7\n{B}\t3\n", {A, B}),
    "one line": (f"{A}, {B}\n", {A, B}),
    "notes": (f"{A} https://good.example/report\n- {EVIL} (seen by good.example)\n", {A, EVIL}),
    "windows": (f"\ufeff{A} \r\n{EVIL.upper()}.\r\n", {A, EVIL}),
    "old mac": (f"{A}\r{EVIL}\r", {A, EVIL}),
    "wildcards": (f"*.{EVIL}\n.{OTHER}\n", {EVIL, OTHER}),
    "ranges": (f"198.51.100.5 - {A}\n{B}/255.255.255.0\n2001:db8:bad::-{SIX}\n", {A, B, SIX}),
    "nested": ("203.0.112.0/23\n203.0.113.0/28\n203.0.113.16/28\n", {B}),
    "drop": ("; Spamhaus DROP List\n203.0.113.0/24 ; SBL1\n2001:db8:bad::/48 ; SBL2\n", {B, SIX}),
    "drop json": (
        '{"cidr":"203.0.113.0/24","sblid":"SBL1","rir":"arin"}\n'
        '{"type":"metadata","terms":"https://good.example/terms"}\n',
        {B},
    ),
    "firehol": (f"#\n0.0.0.0/8\n10.0.0.0/8\n127.0.0.0/8\n{A}\n224.0.0.0/3\n::/0\n0.0.0.0/0\n", {A}),
    "dshield": (
        "# DShield.org\nStart\tEnd\tNetblock\tAttacks\tName\tCountry\temail\n"
        "203.000.113.000\t203.000.113.255\t24\t9\tgood.example\tZZ\tabuse@good.example\n",
        {B},
    ),
    "dshield, no header": ("203.0.113.0\t203.0.113.255\t24\t9\tA, Inc.\tZZ\ta@good.example\n", {B}),
    "hosts": (
        "127.0.0.1 localhost localhost.localdomain\n255.255.255.255 broadcasthost\n"
        f"::1 ip6-localhost\nfe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 {EVIL} {OTHER}\n",
        {EVIL, OTHER},
    ),
    "hosts with tabs": (f"127.0.0.1\t{EVIL}\n127.0.0.1\t{OTHER}\t# x\n", {EVIL, OTHER}),
    "adblock": (
        f"[Adblock Plus 2.0]\n! Title: x\n||{EVIL}^\n||{OTHER}^$all\n||{A}^\n@@||good.example^\n"
        "good.example##.banner\n||good.example^$domain=a.example\n",
        {EVIL, OTHER, A},
    ),
    "dnsmasq": (
        f"address=/{EVIL}/0.0.0.0\nlocal=/{OTHER}/\nserver=/good.example/{A}\n",
        {EVIL, OTHER},
    ),
    "unbound": (
        f'server:\n  local-zone: "{EVIL}." always_nxdomain\n  local-data: "{OTHER} A {A}"\n'
        '  local-zone: "good.example" transparent\n',
        {EVIL, OTHER},
    ),
    "rpz": (
        "$TTL 30\n@ SOA good.example. hostmaster.good.example. (\n 1 ; serial\n 300 1800 )\n"
        f" NS localhost.\n{EVIL} CNAME . ; see https://good.example/x\n*.{OTHER} 60 IN CNAME .\n"
        "32.7.100.51.198.rpz-ip CNAME .\ngood.example CNAME rpz-passthru.\n",
        {EVIL, OTHER, A},
    ),
    "rpz transfer": (
        f"rpz.test. 30 IN SOA a.test. b.test. 1 2 3 4 5\n{EVIL}.rpz.test. 30 IN CNAME .\n",
        {EVIL},
    ),
    "urls": (f"http://{A}:81/a,b\nhttps://u:p@{EVIL}/x?y\nhttp://[{SIX}]:80/\n", {A, EVIL, SIX}),
    "defanged": ("hxxps[://]evil[.]example/a\n198.51.100[.]7:23\n", {EVIL, A}),
    "feodo": (
        '#####\n# abuse.ch Feodo Tracker #\n"first_seen_utc","dst_ip","dst_port","malware"\n'
        f'"2026-01-01 10:00:00","{A}","443","Emotet"\n# END 1 entries\n',
        {A},
    ),
    "feodo json": (
        f'[\n  {{\n    "ip_address": "{A}",\n    "hostname": "good.example"\n  }}\n]\n',
        {A},
    ),
    "sslbl": (f"# Firstseen,DstIP,DstPort\n2026-01-01 10:00:00,{A},443\n", {A}),
    "urlhaus": (
        "# id,dateadded,url,url_status,tags,urlhaus_link,reporter\n"
        f'"1","2026-01-01 10:00:00","http://{EVIL}/a,b","online","elf,mirai",'
        '"https://good.example/url/1/","good.example"\n',
        {EVIL},
    ),
    "threatfox": (
        '# "first_seen_utc","ioc_id","ioc_value","ioc_type","fk_malware","reference"\n'
        f'"2026-01-01 10:00:00", "1", "{"ab" * 16}", "md5_hash", "win.vidar", "https://good.example"\n'
        f'"2026-01-01 10:00:00", "2", "{A}:23", "ip:port", "win.vidar", "https://good.example"\n',
        {A},
    ),
    "threatfox, no header": (
        f'"2026-01-01 10:00:00", "1", "{"ab" * 16}", "md5_hash", "win.vidar"\n'
        f'"2026-01-01 10:00:00", "2", "{EVIL}", "domain", "win.vidar"\n',
        {EVIL},
    ),
    "zeek": (
        "#fields\tindicator\tindicator_type\tmeta.source\tmeta.url\tmeta.whitelist\n"
        f"{A}\tIntel::ADDR\tgood.example\thttps://good.example\t-\n"
        f"203.0.113.0/24\tIntel::SUBNET\tx\t-\t-\n{EVIL}/a.exe\tIntel::URL\tx\t-\tF\n"
        "putty.exe\tIntel::FILE_NAME\tx\t-\t-\ngood.example\tIntel::DOMAIN\tx\t-\tT\n",
        {A, B, EVIL},
    ),
    "zeek, no header": (f"{A},Intel::ADDR,x\nputty.exe,Intel::FILE_NAME,x\n", {A}),
    "spreadsheet": (
        f"Blocked by us;;\nReference;IP address;Domain\nhttps://good.example;{A};\nx;;{EVIL}\n;;\n",
        {A, EVIL},
    ),
    "one column": (f"Indicator\n{A}\n", {A}),
    "json array": (f'["{A}", "{B}"]', {A, B}),
}  # fmt: skip


def listed(path, peers=(A, B, SIX, EVIL, OTHER, *INNOCENT)):
    lists, peers = [read_indicators(path)], pl.Series(peers)
    keys = folded(as_numbers(peers))
    return {*listed_addresses(lists, keys, peers), *listed_names(lists, peers)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_gives_its_indicators_and_nothing_else(tmp_path, feed):
    text, expected = FEEDS[feed]
    (path := tmp_path / "list").write_bytes(text.encode())
    assert listed(path) == expected


def test_packed_lists_and_names_in_other_scripts(tmp_path):
    text = f"# caf\xe9\n{A}\n".encode("latin-1") + "bücher.example\n".encode()
    (tmp_path / "a").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "b", "w") as archive:
        archive.writestr("full.csv", text)
    peers = [A, "www.xn--bcher-kva.example"]
    assert listed(tmp_path / "a", peers) == listed(tmp_path / "b", peers) == set(peers)


def test_random_ranges_hold_what_they_cover(tmp_path):
    rng, base = np.random.default_rng(0), 45 << 24
    firsts = base + rng.integers(0, 60_000, 300)
    lasts = firsts + rng.integers(0, 300, 300)

    def spelt(number):
        return ".".join(map(str, int(number).to_bytes(4)))

    lines = (f"{spelt(a)}-{spelt(b)}\n" for a, b in zip(firsts, lasts, strict=True))
    (path := tmp_path / "list").write_text("".join(lines))
    asked = base + np.arange(0, 61_000, 13)
    inside = ((asked[:, None] >= firsts) & (asked[:, None] <= lasts)).any(axis=1)
    assert listed(path, list(map(spelt, asked))) == set(map(spelt, asked[inside]))


def test_a_damaged_entry_is_skipped_and_named(tmp_path):
    (path := tmp_path / "list").write_text(f"{A}\n1.2.3.400\n{EVIL}\n203.0.113.0/33\n")
    with pytest.warns(InputWarning, match=r"skipped 2 of 4 entries. At line 2, .*'1.2.3.400'"):
        assert listed(path) == {A, EVIL}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "lists no public address"),
        (b"# nothing today\n127.0.0.1 localhost\n10.0.0.0/8\n", "lists no public address"),
        (b"<!DOCTYPE html>\nevil.example\n", "a web page"),
        (A.encode("utf-16"), "UTF-16"),
        (gzip.compress(f"{A}\n".encode() * 9)[:-9], "cut short"),
        (b"evil.example\n" + b"some words here\n" * 30, "is no threat list"),
        (b"a.example\nb.example\nc.example\n" * 20, "over 50 entries"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_list_is_refused(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(indicators, "MAX_INDICATORS", 50)
    (path := tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_indicators(path)
