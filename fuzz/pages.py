"""The console's requests, for a site and for a federation. No socket is opened.

    python fuzz/pages.py [site|fleet] [OPTIONS]

No page may fail, hold a visitor's markup, or send the browser elsewhere, and none but the login's
may be seen without the secret. Actions change the folder, so a finding may need earlier inputs.
"""

import asyncio
import logging
import re
import tempfile
import time
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import harness

with harness.instrumented():
    from console import generated_site
    from console.fleet import generated_fleet

    import botsieve
    from botsieve.console.access import Access
    from botsieve.console.fleet.routes import fleet_pages
    from botsieve.console.guard import Guard
    from botsieve.console.login import Login
    from botsieve.console.site.routes import site_pages

MARKUP = "\"'><fuzz>"
WORDS = [MARKUP] * 8 + ["//evil.test", "/\\evil.test", "%", "_", "9" * 5000, "1", "2", "24", "high"]
WORDS += ["2026-01-01", "9999-12-31", "0001-01-01", "latest", "name", "all", "closed", "benign"]
KEYS = ["q", "page", "view", "severity", "behaviour", "since", "until", "device", "order", "kind"]
KEYS += ["key", "name", "label", "hours", "scope", "note", "seen", "id", "back", "share_peers"]
KEYS += ["site", "class", "round", "attack", "peer", "show", "calls", "against", "next", "secret"]
HOSTS = ["[::1]:8470", "[127.0.0.1]", "localhost:99999", "evil.test", "", "[::1", "\xff"]
_FIELD = re.compile(r'name="(\w+)" value="([^"]*)"')
LOOP, SCRATCH = asyncio.new_event_loop(), tempfile.TemporaryDirectory()


class Raising(logging.Handler):
    """The guard logs what a page raises, and answers 500."""

    def emit(self, record):
        raise record.exc_info[1]


logging.getLogger("botsieve.console").addHandler(Raising())


class Console:
    def __init__(self, pages, folder, ids, addresses):
        self.login, self.ids = Login(folder), ids
        self.guard = Guard(pages, Access.parse(8470), self.login)
        self.routes = [*pages.routes, "GET /login", "POST /login", "POST /logout", "PUT /"]
        self.queries = dict(addresses)

    def ask(self, method, path, query, form, headers):
        """As uvicorn hands a request on. Returns the status, the headers and the text."""
        scope = {"type": "http", "method": method, "scheme": "http", "client": ("127.0.0.1", 1)}
        scope |= {"path": unquote(quote(path, errors="surrogateescape"))}
        scope |= {"query_string": encoded(query), "headers": [*map(as_header, headers.items())]}
        sent = []

        async def receive():
            return {"type": "http.request", "body": encoded(form)}

        async def send(message):
            sent.append(message)

        LOOP.run_until_complete(self.guard(scope, receive, send))
        return sent[0]["status"], dict(sent[0]["headers"]), sent[1]["body"].decode()


def encoded(fields):
    return urlencode(fields, errors="surrogateescape").encode()


def as_header(pair):
    return tuple(each.encode("latin-1", "replace") for each in pair)


@cache
def site():
    (folder := Path(SCRATCH.name, "site")).mkdir()
    state = generated_site.build(folder, int(time.time()) - 600, hostile=True) / "state"
    ids = [each.id for each in botsieve.incidents(state)]
    return Console(site_pages(state), folder, ids, [("/device", {"key": generated_site.KEYS[0]})])


@cache
def fleet():
    folder = generated_fleet.build(Path(SCRATCH.name, "fleet"), 60).path
    names = [generated_fleet.plant(n) for n in range(9)] + [generated_fleet.CLASS]
    return Console(fleet_pages(folder), folder, names, generated_fleet.addresses())


def visit(console, choose):
    def value():
        return choose.pick([choose.cell, *[lambda: choose.pick(WORDS + console.ids)] * 2])()

    def with_edits(fields):
        keys = [*KEYS, *list(fields) * 5]
        return fields | {choose.pick(keys): value() for _ in range(choose.below(4))}

    cookie = console.login.enter("", console.login.secret_file.read_text())
    headers = {"host": "localhost:8470", "cookie": f"botsieve-8470={cookie}"}
    method, path = choose.pick(console.routes).split()
    path = path.replace("{}", choose.pick(console.ids) if choose.below(8) != 1 else value())
    query, form = with_edits(console.queries.get(path, {})), {}
    if method == "POST":  # with what the page's own forms hold
        shown = re.sub(r"(/incidents/\w+)/.*|/(?:un)?acknowledge", r"\1", path) or "/"
        form = dict(_FIELD.findall(console.ask("GET", shown, query, {}, headers)[2]))
        form = with_edits(form | {"hours": "24", "note": value(), "label": value()})
    if is_stranger := choose.below(6) == 1:
        headers["cookie"] = f"botsieve-8470={value()}"
    if choose.below(6) == 1:
        headers[choose.pick(["host", "origin", "x-refresh"])] = choose.pick(HOSTS)
    status, answer, text = console.ask(method, path, query, form, headers)
    assert status < 500 and "<fuzz>" not in text and "<img src=x" not in text, (status, path)
    assert re.fullmatch(rb"/(?![/\\])[!-~]*", answer.get(b"location", b"/"))
    assert not is_stranger or path == "/login" or status in (303, 403, 405, 421), (status, path)


if __name__ == "__main__":
    consoles = [each() for each in harness.named([site, fleet])]
    harness.run(lambda choose, _: visit(choose.pick(consoles), choose))
