"""The console's application: its guard, pages, charts and verdicts."""

import gzip
import hashlib
from typing import Any

from flask import Flask, jsonify, render_template, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from hyperwatch.config import Config
from hyperwatch.errors import HyperwatchError, InputError
from hyperwatch.text import FILTERS
from hyperwatch.tools.console import users
from hyperwatch.tools.console.deciding import Undos, add_verdict_routes
from hyperwatch.tools.console.guard import protect
from hyperwatch.tools.console.pages import add_pages
from hyperwatch.tools.console.plotting import plotly_script
from hyperwatch.tools.console.source import Source
from hyperwatch.tools.console.times import Clock, length
from hyperwatch.tools.console.views import short_loss, target_of

LARGEST_FORM = 400_000
"""A form may name every episode of a list."""


def create_app(source: Source, config: Config | None = None) -> Flask:
    """Return the WSGI application."""
    config = config or Config()
    app, settings, clock = Flask(__name__), config.console, Clock(config.input.timezone)
    app.jinja_env.filters.update(
        FILTERS, length_of_time=length, target=target_of, short_loss=short_loss
    )
    app.jinja_env.globals.update(source=source, desk=source.desk, clock=clock)
    app.jinja_env.globals.update(plotly_script=plotly_script)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_FORM
    # Browsers share cookies between ports, so each console has a name of its own.
    app.config["SESSION_COOKIE_NAME"] = f"hyperwatch-{_digest(source.name + settings.listen)}"
    undos = Undos()

    def version() -> str:
        return _digest(f"{source.desk.version} {source.health} {source.is_loading}")

    def frame() -> dict[str, Any]:
        """Return what stands around every page."""
        return {
            "version": version(),
            "health": source.health,
            "proxied": users.proxied_user(settings),
            "typed": users.typed_name(),
            "has_token": bool(settings.token),
            "last_action": undos.last(),
        }

    protect(app, settings)
    add_pages(app, source, clock, frame)
    add_verdict_routes(app, source, settings, undos)

    @app.get("/version")
    def changes() -> Response:
        return Response(version(), mimetype="text/plain")

    @app.get("/healthz")
    def health() -> Response:
        return jsonify(ok=True)

    @app.get("/plotly.min.js")
    def plotly() -> Response:
        is_packed = request.accept_encodings["gzip"] > 0
        headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
        headers |= {"Content-Encoding": "gzip"} if is_packed else {}
        packed = plotly_script().gzipped
        script = packed if is_packed else gzip.decompress(packed)
        return Response(script, headers=headers, mimetype="text/javascript")

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response | str, int]:
        return _failure(error.description or error.name, error.code or 500)

    @app.errorhandler(InputError)
    def reject(error: InputError) -> tuple[Response | str, int]:
        return _failure(f"The verdict was not taken: {error}", 400)

    @app.errorhandler(HyperwatchError)
    def fail(error: HyperwatchError) -> tuple[Response | str, int]:
        return _failure(f"Send the verdict again: {error}", 503)

    return app


def _failure(message: str, status: int) -> tuple[Response | str, int]:
    if request.path.startswith("/api/"):
        return jsonify(error=message), status
    return render_template("error.html", message=message), status


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
