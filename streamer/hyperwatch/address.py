"""Where a command listens."""

import socket

from hyperwatch.errors import ConfigError


def split_address(listen: str, setting: str) -> tuple[str, int]:
    """Return the host and the port, or raise `ConfigError` with the setting's name."""
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ConfigError(f"{setting} is {listen!r}, not HOST:PORT such as 127.0.0.1:9000")
    return host.strip("[]"), int(port)


def open_listener(listen: str, setting: str) -> socket.socket:
    """Return a socket that listens there, or raise `ConfigError`."""
    host, port = split_address(listen, setting)
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {listen}: {error.strerror}; choose another with --listen"
        ) from None


def url_of(listen: str, listener: socket.socket) -> str:
    """Return the address as it was written, with the port that was given for a 0."""
    return f"http://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
