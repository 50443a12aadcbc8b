"""The secret, the sessions that it opens, and the limit on guesses."""

import hmac
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..storage.files import replacing
from ..storage.locks import waiting_for

SESSION_SECONDS = 24 * 3600
GUESSES, GUESSING_SECONDS = 10, 60.0  # wrong ones from one address
SHORTEST_SECRET = 20
_MOST_SESSIONS, _MOST_GUESSERS = 100, 10_000


class Message(NamedTuple):
    """What the next page says of an action, with the form that takes it back."""

    text: str
    undo: str | None = None  # the path to post to
    fields: tuple[tuple[str, str], ...] = ()


@dataclass
class Session:
    secret: bytes  # that opened it; a new one ends it
    ends: float
    token: str = field(default_factory=secrets.token_urlsafe)  # which each of its forms bears
    message: Message | None = None


class Login:
    """For the server's event loop alone, and so without locks."""

    def __init__(self, folder: Path) -> None:
        self.secret_file = folder / "secret"
        self._sessions: dict[str, Session] = {}
        self._guesses: dict[str, list[float]] = {}
        self._secret()

    def session(self, cookie: str) -> Session | None:
        session = self._sessions.get(cookie)
        holds = session and time.time() < session.ends and session.secret == self._secret()
        return session if holds else None

    def wait_of(self, client: str) -> float:
        """The seconds until this address may guess again."""
        guesses = self._guesses.get(client, [])
        if len(guesses) < GUESSES:
            return 0
        return max(guesses[0] + GUESSING_SECONDS - time.monotonic(), 0)

    def enter(self, client: str, guess: str) -> str | None:
        """The cookie of a new session, if the guess is right."""
        if not hmac.compare_digest(guess.strip().encode(), secret := self._secret()):
            guesses = [*self._guesses.pop(client, [])[1 - GUESSES :], time.monotonic()]
            _put(self._guesses, client, guesses, _MOST_GUESSERS)
            return None
        cookie = secrets.token_urlsafe()
        _put(self._sessions, cookie, Session(secret, time.time() + SESSION_SECONDS), _MOST_SESSIONS)
        return cookie

    def leave(self, cookie: str) -> None:
        self._sessions.pop(cookie, None)

    def _secret(self) -> bytes:
        """Read each time, so that deleting the file makes a new one and ends every session."""
        path = self.secret_file
        if not path.exists():
            with waiting_for(path.with_suffix(".lock")):  # another console may be starting too
                if not path.exists():
                    with replacing(path, secret=True) as file:
                        file.write(f"{secrets.token_urlsafe()}\n".encode())
        if path.stat().st_mode & 0o077:
            raise InputError(f"Other users can get at {path}. Delete it, and a new one is made.")
        if len(secret := path.read_bytes().strip()) < SHORTEST_SECRET:
            raise InputError(
                f"{path} has under {SHORTEST_SECRET} characters. Delete it, and a new one is made."
            )
        return secret


def _put(table: dict, key: str, value: object, most: int) -> None:
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
