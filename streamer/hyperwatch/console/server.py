"""Serves the console until SIGTERM or SIGINT."""

import getpass
import logging
import os
import signal
import socket
import threading
from typing import NoReturn

from waitress.server import create_server

from hyperwatch.console.app import create_app
from hyperwatch.console.settings import ConsoleSettings
from hyperwatch.console.source import Source
from hyperwatch.daemon.status import log_to_stderr
from hyperwatch.errors import ConfigError
from hyperwatch.verdicts import MAX_REQUEST_BYTES

log = logging.getLogger("hyperwatch")


def serve(settings: ConsoleSettings, source: Source) -> NoReturn:
    """Answer requests on other threads, and follow the source on this one."""
    host, port = settings.address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {settings.listen}: {error.strerror}; choose another with --listen"
        ) from None
    log_to_stderr()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    app = create_app(source, settings.token, "console" if settings.token else _login_name())
    server = create_server(
        app, sockets=[listener], threads=8, ident=None, max_request_body_size=4 * MAX_REQUEST_BYTES
    )
    threading.Thread(target=server.run, name="web", daemon=True).start()
    for number in signal.SIGTERM, signal.SIGINT:  # A verdict is safe before it is acknowledged.
        signal.signal(number, lambda *_: os._exit(0))
    name = settings.listen.rpartition(":")[0]
    log.info("the console is at http://%s:%d", name, listener.getsockname()[1])
    source.follow()


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "console"
