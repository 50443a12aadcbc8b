"""A visitor of the console that is no browser."""

import html
import re
import time

import httpx


class Visitor(httpx.Client):
    def __init__(self, console, **options):
        super().__init__(**{"base_url": console.url, "trust_env": False, "timeout": 60, **options})
        self.secret, self.token = console.secret_file.read_text(), ""

    def log_in(self):
        assert self.post("/login", data={"secret": self.secret}).status_code == 303
        self.token = re.search(r'name="token" value="(.+?)"', self.get("/health").text)[1]
        return self

    def act(self, path, status=303, **fields):
        answer = self.post(path, data={"token": self.token, **fields})
        assert answer.status_code == status, words_of(answer)
        return answer

    def read(self, path, status=200, **query):
        answer = self.get(path, params=query or None)
        assert answer.status_code == status, words_of(answer)
        return words_of(answer)

    def listed(self, path="/", **query):
        """The ids of the incidents on a page, in order."""
        answer = self.get(path, params=query or None)
        assert answer.status_code == 200, words_of(answer)
        return re.findall(r'id="incident-(\w+)"', answer.text)

    def scopes(self, incident):
        """The value of each allow rule on offer, by its title."""
        page = self.get(f"/incidents/{incident}").text
        found = re.findall(r'(?s)name="scope" value="(\w+)".*?<strong>(.*?)<', page)
        return {title: key for key, title in found}


def words_of(answer):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found
