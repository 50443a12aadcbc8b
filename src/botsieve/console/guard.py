"""The one door to every page and action: the host's name, the login, and forged requests.

A page is a plain function of a Visit, and only a request that has passed all of this becomes one.
"""

import asyncio
import hmac
import logging
import math
from importlib.resources import files
from urllib.parse import parse_qsl, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from ..errors import InputError, warn
from .access import Access
from .layout import Pages, Visit, local_path, plain_page
from .login import SESSION_SECONDS, Login

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, browsers hide the origin of a form too
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
}
_STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_LARGEST_FORM, _FORM_SECONDS = 64 << 10, 10.0
_AT_ONCE = 2  # pages being made, since detection may share the process


class Guard:
    def __init__(self, pages: Pages, access: Access, login: Login) -> None:
        self._pages, self._access, self._login = pages, access, login
        # Browsers keep one set of cookies for all the ports of a host.
        self._cookie = f"{'__Host-' * access.is_encrypted}botsieve-{access.port}"
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._static = {
            f"/static/{name}": ((files(__package__) / "static" / name).read_bytes(), kind)
            for name, kind in _STATIC.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
        except HTTPException as refusal:
            response = plain_page("problem.html", refusal.status_code, problem=refusal.detail)
        except (ClientDisconnect, TimeoutError):
            response = Response(status_code=408, headers={"Connection": "close"})
        except (InputError, OSError) as error:
            warn(f"The console lets nobody in. {error}")
            problem = "The secret cannot be used. The console's log says why."
            response = plain_page("problem.html", 503, problem=problem)
        except Exception:
            logging.getLogger(__package__).exception("The console failed to make a page.")
            problem = "This page failed. The console's log has the cause, for a bug report."
            response = plain_page("problem.html", 500, problem=problem)
        response.headers.update(HEADERS)
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if not self._access.answers_to(request.headers.get("host", "")):
            advice = "Open the console by its address, or give it this host name as it starts."
            return PlainTextResponse(advice, 421)
        if reads and path in self._static:
            return Response(self._static[path][0], media_type=self._static[path][1])
        form = ImmutableMultiDict[str, str]() if reads else await self._form_of(request)
        cookie = request.cookies.get(self._cookie, "")
        session = self._login.session(cookie)
        if path == "/login":
            goal = local_path(request.query_params.get("next"))
            if not reads:
                return self._enter(request, form.get("secret", ""), goal)
            return RedirectResponse(goal, 303) if session else plain_page("login.html", 200)
        if session is None:
            # Not `request.url`, which is put together from the caller's host and parsed again.
            query = request.scope["query_string"].decode("latin-1")
            goal = local_path(f"{path}?{query}".rstrip("?")) if reads else "/"
            return RedirectResponse("/login" + f"?{urlencode({'next': goal})}" * (goal != "/"), 303)
        if not (
            reads or hmac.compare_digest(form.get("token", "").encode(), session.token.encode())
        ):
            raise HTTPException(403, "That form is of an earlier login. Reload its page.")
        if path == "/logout" and not reads:
            self._login.leave(cookie)
            return RedirectResponse("/login", 303)
        async with self._turns:
            return await run_in_threadpool(Visit(self._pages, request, session, form).answer)

    async def _form_of(self, request: Request) -> ImmutableMultiDict[str, str]:
        headers, body = request.headers, b""
        if request.method != "POST":
            raise HTTPException(405, "The console takes only GET and POST.")
        # Every browser names the origin of a form. A program that is no browser need not.
        if "origin" in headers and not self._access.is_own(headers["origin"], headers["host"]):
            raise HTTPException(
                403,
                "That request came from another site, so nothing was done. If a proxy serves the "
                "console, give the console that proxy's URL as it starts.",
            )
        async with asyncio.timeout(_FORM_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > _LARGEST_FORM:
                    raise HTTPException(413, "That is too much text. Go back, and shorten it.")
        return ImmutableMultiDict(parse_qsl(body.decode(errors="replace")))

    def _enter(self, request: Request, guess: str, goal: str) -> Response:
        client = request.client.host if request.client else ""
        if wait := math.ceil(self._login.wait_of(client)):
            problem = f"Too many wrong tries. Wait {wait} seconds, and try again."
            refusal = plain_page("login.html", 429, problem=problem)
            refusal.headers["Retry-After"] = str(wait)
            return refusal
        if (cookie := self._login.enter(client, guess)) is None:
            return plain_page("login.html", 403, problem="That is not the secret.")
        response = RedirectResponse(goal, 303)
        # Lax lets a link in a notification open its page. No GET changes anything.
        response.set_cookie(
            self._cookie,
            cookie,
            SESSION_SECONDS,
            secure=self._access.is_encrypted,
            httponly=True,
            samesite="lax",
        )
        return response
