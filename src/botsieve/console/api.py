"""`botsieve console`: serves a folder's pages on a thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..deployment.folder import Folder
from ..errors import InputError
from ..site_state.edits import CONSOLE
from ..storage.folders import private_folder
from ..web.server import running
from .access import PORT, Access
from .guard import Guard
from .layout import Pages
from .login import Login


@dataclass(frozen=True)
class Console:
    url: str
    secret_file: Path  # which holds what the login asks for

    def __str__(self) -> str:
        return f"The console is at {self.url}. Log in with the secret in {self.secret_file}."


@contextmanager
def serving(state: str | Path, listen: str | int = PORT, **options: Any) -> Iterator[Console]:
    """Serve the console of a state folder or a federation at `[HOST:]PORT` while the block lasts.

    The host is loopback by default, and port 0 is any that is free. Any other host needs
    `certificate` and `key`, which are PEM files, or `proxy`, the URL at which a proxy offers it.
    `host_names` are the names by which browsers may ask for it, besides its addresses.
    """
    access = Access.parse(listen, **options)
    tls = access.tls()
    with access.bind() as socket:
        access = access.at(socket.getsockname()[1])
        login = Login(private_folder(state, CONSOLE))
        with running(Guard(_pages_of(Path(state)), access, login), socket, tls):
            yield Console(access.url, login.secret_file)


def _pages_of(folder: Path) -> Pages:
    """Each kind is imported only for its own folder, since a site may lack the extra."""
    if not Folder(folder).settings.is_file():
        from .site.routes import site_pages

        return site_pages(folder)
    if not find_spec("cryptography"):
        raise InputError(f"{folder} holds a federation, whose pages need the extra `federation`.")
    from .fleet.routes import fleet_pages

    return fleet_pages(folder)
