"""Requests that no browser makes."""

import httpx
import pytest

from botsieve.console.api import serving
from botsieve.deployment import admin


@pytest.mark.slow
@pytest.mark.parametrize("host", ["[127.0.0.1]", "[::1]:99999", "localhost"])
def test_a_visitor_is_sent_to_the_login_with_the_query_that_they_gave(tmp_path, host):
    admin.init(tmp_path / "fed", "127.0.0.1", 8443)
    with serving(tmp_path / "fed", 0) as console:
        answer = httpx.get(f"{console.url}a%23b?q=1", headers={"host": host}, trust_env=False)
    assert answer.status_code == 303
    assert httpx.URL(answer.headers["location"]).params["next"].endswith("?q=1")
