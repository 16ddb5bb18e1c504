"""Settings that name a secret in place of holding it."""

import os
import re
from pathlib import Path

_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")


def expand(text: str, secrets: set[str] | None = None) -> str:
    """Fill in `${env:NAME}` and `${file:PATH}`, adding each to `secrets`, or raise ValueError."""

    def look_up(reference: re.Match[str]) -> str:
        kind, name = reference.groups()
        try:
            value = os.environ[name] if kind == "env" else Path(name).read_text("utf-8-sig")
        except KeyError:
            raise ValueError(f"the variable {name} is not set") from None
        except OSError as error:
            raise ValueError(f"{name}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not text in UTF-8") from None
        value = value.rstrip("\r\n")
        if secrets is not None:
            secrets.add(value)
        return value

    return _REFERENCE.sub(look_up, text)
