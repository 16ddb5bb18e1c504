"""Posts JSON to an HTTP receiver. Its messages never hold a path, a password or a header."""

import base64
import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

TIMEOUT = 10.0
_REFUSALS = {400, 413, 422}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class SinkProblem(Exception):
    """The receiver is away or unwilling. The same body may be taken later."""


class Refused(SinkProblem):
    """The receiver objects to this very body."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET and no body, and that would pass for a delivery."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Receiver:
    """One URL, with `path` added to its own. Raises `ValueError` if it cannot be used."""

    def __init__(self, url: str, headers: Mapping[str, str], path: str = "") -> None:
        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or not re.fullmatch(r"[!-~]+", url):
            raise ValueError("give a URL in ASCII, such as http://127.0.0.1:9093")
        for name, value in headers.items():
            if not (_TOKEN.fullmatch(name) and value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name!r} must be one line of ASCII")
        host = parts.netloc.rpartition("@")[2]
        self.name = f"{parts.scheme}://{host}"
        whole = parts.path.rstrip("/").removesuffix(path) + path if path else parts.path
        self._url = parts._replace(netloc=host, path=whole).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "hyperwatch", **headers}
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Return if the answer is 2xx, or raise `SinkProblem`."""
        request = urllib.request.Request(self._url, body, {**self._headers, **(headers or {})})
        try:
            self._opener.open(request, timeout=TIMEOUT).close()
        except urllib.error.HTTPError as error:
            error.close()
            kind = Refused if error.code in _REFUSALS else SinkProblem
            phrase = http.client.responses.get(error.code, "")
            raise kind(f"{self.name} answers {error.code} {phrase}".rstrip()) from None
        except OSError as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise SinkProblem(f"cannot reach {self.name}: {cause}") from None
        except (http.client.HTTPException, UnicodeError):
            raise SinkProblem(f"{self.name} gives no answer in HTTP") from None
