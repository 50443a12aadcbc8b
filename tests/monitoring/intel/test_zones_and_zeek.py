"""The corners of response policy zones and of Zeek's intelligence files."""

import pytest
from monitoring.intel.test_lists import EVIL, SIX, A, listed

ZONE = "$TTL 30\n@ SOA a.test. b.test. 1 2 3 4 5\n@ NS localhost.\n"
ZEEK = "#fields\tindicator\tindicator_type\tmeta.source\tmeta.remove\n"
LISTS = {
    "an IPv6 network": (f"{ZONE}48.zz.bad.db8.2001.rpz-ip CNAME .\n", {SIX}),
    "an IPv6 host": (f"{ZONE}128.1.zz.bad.db8.2001.rpz-ip CNAME .\n", {SIX}),
    "one in full": (f"{ZONE}128.1.0.0.0.0.bad.db8.2001.rpz-ip CNAME .\n", {SIX}),
    "a TTL with a unit": (f"{ZONE}32.7.100.51.198.rpz-ip 1h30m IN CNAME .\n", {A}),
    "the class first": (f"{ZONE}32.7.100.51.198.rpz-ip IN 60 CNAME .\n", {A}),
    "an alias of itself": (f"{ZONE}{EVIL} CNAME .\ngood.example CNAME good.example.\n", {EVIL}),
    "a walled garden": (f"{ZONE}{EVIL} CNAME good.example.\n", {EVIL}),
    "brackets": (f"{ZEEK}[2001:db8:bad::]/48\tIntel::SUBNET\tx\t-\n", {SIX}),
    "removed": (f"{ZEEK}{EVIL}\tIntel::DOMAIN\tx\tF\ngood.example\tIntel::DOMAIN\tx\tT\n", {EVIL}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LISTS)
def test_a_list_means_what_its_own_program_takes_it_to(tmp_path, name):
    text, expected = LISTS[name]
    (path := tmp_path / "list").write_text(text)
    assert listed(path) == expected
