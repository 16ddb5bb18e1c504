"""The console's routes."""

import hashlib
from typing import Any

from flask import Flask, jsonify, redirect, render_template, request, session, url_for
from msgspec.json import encode
from werkzeug import Response
from werkzeug.exceptions import HTTPException, UnsupportedMediaType

from hyperwatch.engine.ids import parse_alert_id
from hyperwatch.engine.verdicts import MAX_REQUEST_BYTES, decode_request
from hyperwatch.errors import HyperwatchError, InputError
from hyperwatch.text import FILTERS
from hyperwatch.tools.console import views
from hyperwatch.tools.console.cases import Case, Cases, Tab
from hyperwatch.tools.console.guard import protect
from hyperwatch.tools.console.source import Source

LISTED = 200
_TABS: dict[Tab, str] = {
    "queue": "Queue",
    "reviews": "Worth a look",
    "judged": "Judged",
    "gone": "No longer raised",
}


def create_app(source: Source, token: str = "", default_name: str = "console") -> Flask:
    """Return the WSGI application. Verdicts are by `default_name` until a user gives another."""
    app, cases = Flask(__name__), source.cases
    app.jinja_env.filters.update(FILTERS)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    # Browsers share cookies between ports, so each console has a name of its own.
    app.config["SESSION_COOKIE_NAME"] = f"hyperwatch-{_digest(source.name)}"
    protect(app, token)

    def version() -> str:
        return _digest(f"{cases.version} {source.busy} {source.problem}")

    @app.get("/")
    def page() -> str:
        by = session.get("by") or default_name
        with cases.lock:
            shown = _choose(cases)
            return render_template(
                "page.html", source=source, cases=cases, by=by, version=version(), **shown
            )

    @app.get("/version")
    def changes() -> Response:
        return Response(version(), mimetype="text/plain")

    @app.get("/healthz")
    def health() -> Response:
        return jsonify(ok=True)

    @app.post("/verdict")
    def give() -> Response:
        form = request.form
        session["by"] = by = form.get("by", "").strip()[:80] or default_name
        fields = {"alert": form["id"], "verdict": form["verdict"], "by": by}
        source.submit(decode_request(encode(fields)))
        view: dict[str, Any] = {name: form.get(name) or None for name in ("id", "tab", "q", "sort")}
        return redirect(url_for("page", **view), 303)

    @app.post("/api/verdicts")
    def take() -> tuple[Response, int]:
        if not request.is_json:
            raise UnsupportedMediaType("Send the header `Content-Type: application/json`.")
        source.submit(decode_request(request.get_data()))
        return jsonify(accepted=True), 202

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response | str, int]:
        return _failure(error.description or error.name, error.code or 500)

    @app.errorhandler(HyperwatchError)
    def fail(error: HyperwatchError) -> tuple[Response | str, int]:
        status = 400 if isinstance(error, InputError) else 503
        return _failure(f"The verdict was not taken: {error}", status)

    return app


def _choose(cases: Cases) -> dict[str, Any]:
    """Return the list and the case that the query asks for."""
    asked, words = request.args.get("id", ""), request.args.get("q", "").strip()
    tabs, case = cases.tabs(), _find(cases, asked)
    tab = next((name for name in _TABS if name == request.args.get("tab")), None)
    tab = tab or (cases.tab_of(case) if case else "queue")
    listed = [each for each in tabs[tab] if _mentions(each, words.casefold())]
    matches, is_by_time = len(listed), request.args.get("sort") == "newest"

    def rank(each: Case) -> tuple[float, ...]:
        return (each.opened,) if is_by_time else (each.expected_loss, each.events, each.opened)

    listed = sorted(listed, key=rank, reverse=True)[:LISTED]
    if case and all(each is not case for each in listed):  # One that was just judged stays put.
        listed = sorted([*listed, case], key=rank, reverse=True)
    if not asked and listed:
        case = listed[0]
    shown: dict[str, Any] = {
        "tabs": [(name, title, len(tabs[name])) for name, title in _TABS.items()],
        "view": {"tab": tab, "q": words or None, "sort": "newest" if is_by_time else None},
        "listed": listed,
        "unlisted": max(matches - LISTED, 0),
        "asked": asked,
        "case": case,
    }
    if case:
        alert = case.alert
        shown["alert"], shown["reasons"] = alert, views.reason_rows(alert)
        shown["sample_ids"], shown["samples"] = views.sample_table(alert)
    return shown


def _find(cases: Cases, name: str) -> Case | None:
    try:
        return cases.by_id.get(parse_alert_id(name).episode_id)
    except InputError:
        return None


def _mentions(case: Case, words: str) -> bool:
    texts = case.entity, *case.members, case.reason, case.rule, case.finding, case.title, case.id
    return not words or words in " ".join(texts).casefold()


def _failure(message: str, status: int) -> tuple[Response | str, int]:
    if request.path.startswith("/api/"):
        return jsonify(error=message), status
    return render_template("error.html", message=message), status


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
