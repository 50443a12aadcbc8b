"""What the pages of every kind of folder share: templates, routing, messages and errors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ..errors import InputError, printable
from .figures import FILTERS
from .login import Message, Session

PAGE_SIZE = 50
_MOST_PAGES = 1_000_000


class Tab(NamedTuple):
    title: str
    path: str
    badge: str = ""
    urgent: bool = False


class Frame(NamedTuple):
    """What stands around each page."""

    name: str  # of the site, or the like
    tabs: list[Tab]
    warning: str = ""  # shown on every page, with a link to `warning_path`
    warning_path: str = ""


class NotFound(InputError):
    pass


@dataclass(frozen=True)
class Pages:
    """The pages of one kind of folder. Routes are keyed as `GET /path`, with `{}` for an id."""

    routes: Mapping[str, Callable[..., Response]]  # each is given the Visit, and then the ids
    templates: Environment
    frame: Callable[[], Frame]


def templates_of(*packages: str) -> Environment:
    """The packages' folders `templates`, and the shared one."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= FILTERS
    return environment


def _as_text(value: object) -> object:
    """Control characters are spelt out, since they could hide a name's end or turn it round."""
    if isinstance(value, str) and not (isinstance(value, Markup) or value.isprintable()):
        return printable(value)
    return "" if value is None else value


_PLAIN = templates_of()


def plain_page(template: str, status: int, problem: str = "") -> Response:
    """One that says nothing of the folder, and so may be seen without a login."""
    return HTMLResponse(_PLAIN.get_template(template).render(problem=problem, visit=None), status)


def local_path(path: str | None) -> str:
    """A visitor's choice of where to go next, if it is within the console."""
    return path if path and re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/"


@dataclass(frozen=True)
class Visit:
    """A request of someone who has logged in."""

    pages: Pages
    request: Request
    session: Session
    form: ImmutableMultiDict[str, str]

    def answer(self) -> Response:
        asked = f"{self.request.method.replace('HEAD', 'GET')} {self.path}"
        try:
            for route, page in self.pages.routes.items():
                if match := re.fullmatch(route.replace("{}", "([^/]+)"), asked):
                    return page(self, *match.groups())
            raise NotFound("There is no such page.")
        except InputError as error:
            return self._problem(error, 404 if isinstance(error, NotFound) else 400)
        except OSError as error:
            return self._problem(error, 503)

    @property
    def path(self) -> str:
        return self.request.scope["path"]

    def asked(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()[:500]

    @property
    def page_number(self) -> int:
        text = self.asked("page")
        return min(max(int(text), 1), _MOST_PAGES) if text.isdecimal() else 1

    def link(self, **changes: object) -> str:
        """This page, with other values in its query."""
        query = {k: v for k, v in (dict(self.request.query_params) | changes).items() if v}
        return quote(self.path) + f"?{urlencode(query)}" * bool(query)

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        message = None
        if "x-refresh" not in self.request.headers:  # which takes only parts of the page
            message, self.session.message = self.session.message, None
        page = self.pages.templates.get_template(template)
        values |= {"visit": self, "frame": self.pages.frame(), "message": message}
        return HTMLResponse(page.render(values), status)

    def done(self, message: Message) -> Response:
        """End an action by going back to the page that it was taken on."""
        self.session.message = message
        return RedirectResponse(self.back, 303)

    @property
    def back(self) -> str:
        return local_path(self.form.get("back"))

    def _problem(self, error: Exception, status: int) -> Response:
        return self.show("problem.html", status, problem=str(error))
