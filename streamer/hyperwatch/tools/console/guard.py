"""Decides which requests are answered."""

import hmac
import secrets
import threading
from datetime import timedelta
from typing import Any

from flask import Flask, abort, redirect, render_template, request, session, url_for
from werkzeug import Response
from werkzeug.exceptions import Unauthorized

from hyperwatch.config.console import ConsoleSettings, is_loopback
from hyperwatch.tools.console import users

MOST_SESSIONS = 10_000
_OPEN_TO_ALL = {"sign_in", "sign_out", "static", "plotly", "health"}
_PAGES = {"page", "overview", "entity"}
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
"""Plotly adds an empty style element, and then its rules by script."""
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
        "img-src 'self' data:; "  # Plotly draws a heat map as an image.
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Sessions:
    """The valid sign-ins, oldest first. A restart ends them all, so it revives no old cookie."""

    def __init__(self) -> None:
        self._ids: dict[str, None] = {}
        self._lock = threading.Lock()

    def begin(self) -> None:
        self.end()
        session.permanent, session["id"] = True, secrets.token_urlsafe()
        with self._lock:
            self._ids[session["id"]] = None
            if len(self._ids) > MOST_SESSIONS:
                del self._ids[next(iter(self._ids))]

    def end(self) -> None:
        with self._lock:
            self._ids.pop(session.pop("id", ""), None)
        session.clear()

    def holds(self) -> bool:
        return session.get("id") in self._ids


def protect(app: Flask, settings: ConsoleSettings) -> None:
    """Guard every route. With no token and no proxy, only a loopback name is answered."""
    token = settings.token.strip()
    is_open = not (token or settings.user_header)
    app.secret_key, sessions = secrets.token_bytes(32), _Sessions()
    app.config.update(
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=7),
    )

    def is_token(text: str | None) -> bool:
        return bool(token) and hmac.compare_digest((text or "").strip().encode(), token.encode())

    @app.before_request
    def check() -> Response | None:
        # A page that points its own name at this machine still sends that name. It has no token.
        if is_open and not is_loopback(_host_name()):
            abort(403, "Open the console as localhost or 127.0.0.1, or set a token.")
        if request.method not in ("GET", "HEAD") and _is_cross_site():
            abort(403, "A page of another site cannot write here.")
        if is_open or request.endpoint in _OPEN_TO_ALL or sessions.holds():
            return None
        if users.proxied_user(settings):
            return None
        if not token:
            abort(403, "Open the console through the proxy that signs you in.")
        if request.authorization and is_token(request.authorization.token):
            return None
        if request.method == "GET" and request.endpoint in _PAGES:
            return redirect(url_for("sign_in", **_place()))
        raise Unauthorized("Sign in, or send the header `Authorization: Bearer TOKEN`.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> Response | tuple[str, int]:
        is_attempt = request.method == "POST"
        if not token:
            return redirect(url_for("page"), 303)
        if not (is_attempt and is_token(request.form.get("token"))):
            return render_template("sign_in.html", failed=is_attempt), 401 if is_attempt else 200
        sessions.begin()
        place = _place()
        back = url_for("entity" if "name" in place else "page", **place)
        return users.remember(redirect(back, 303), request.form.get("by", ""))

    @app.post("/sign-out")
    def sign_out() -> Response:
        sessions.end()
        return users.remember(redirect(url_for("sign_in"), 303), "")


def _place() -> dict[str, Any]:
    """Return the episode or the entity to which a link has led."""
    return {key: request.args[key] for key in ("id", "name") if key in request.args}


def _host_name() -> str:
    name, colon, port = request.host.rpartition(":")
    return name if colon and port.isdecimal() else request.host


def _is_cross_site() -> bool:
    """Browsers send one of these headers with every write, and pages cannot forge them."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")
