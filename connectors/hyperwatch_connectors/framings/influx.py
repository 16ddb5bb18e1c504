"""Influx line protocol, as records with the names of Telegraf's JSON."""

import re
from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import MAX_EVENTS_A_MESSAGE
from hyperwatch_connectors.records import Record, check_names, too_many_events

# Every repeat is possessive, so that no input makes the search go back.
# Outside strings a backslash escapes only a separator, and not another backslash.
KEY = r"(?:[^\\ ,=\n]++|\\[ ,=]?+)++"
WORD = r"(?:[^\\ ,\n]++|\\[ ,]?+)++"
VALUE = r'"(?:[^"\\]++|\\[\s\S])*+"|[^ ,"\r\n]++'
TIME = r"-?[0-9]{1,19}+"
_FIELD = rf"{KEY}=(?:{VALUE})"
_LINE = re.compile(
    rf"[ \t]*+(?:#.*+|\r?|({WORD})((?:,{KEY}={WORD})*+) ++({_FIELD}(?:,{_FIELD})*+)"
    rf"(?: ++({TIME}))?[ \r]*+)(?:\n|\Z)"
)
_TAGS = re.compile(rf",({KEY})=({WORD})")
_FIELDS = re.compile(rf"({KEY})=({VALUE})")
_NUMBER = re.compile(
    r"(-?)0{0,99}([0-9]{1,20})[iu]|[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
)
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}
_IN_NAME, _IN_KEY, _IN_STRING = (re.compile(rf"\\([{c}])") for c in (" ,", " ,=", r'"\\nrt'))
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def read(payload: bytes) -> list[Record | RecordError]:
    """A record for each line. A bad line spoils no other."""
    text, at = payload.decode("utf-8-sig", errors="replace"), 0
    found: list[Record | RecordError] = []
    while at < len(text):
        if len(found) > MAX_EVENTS_A_MESSAGE:
            raise too_many_events()
        line = _LINE.match(text, at)
        end = line.end() if line else text.find("\n", at) + 1 or len(text)
        try:
            if line is None:
                raise _malformed(text[at:end].strip(), "Influx line protocol")
            if line[1]:
                found.append(_record(*line.groups()))
        except RecordError as error:
            found.append(error.with_traceback(None))
        at = end
    return found


def _record(name: str, tags: str, fields: str, time: str | None) -> Record:
    record: Record = {"name": name_of(name), "timestamp": time and int(time)}
    record |= tags_of(name, tags)
    for key, value in _FIELDS.findall(fields):
        record[f"fields.{plain(key)}"] = value_of(value)
    check_names(record)
    return record


def tags_of(name: str, text: str) -> dict[str, str]:
    pairs = _TAGS.findall(text)
    tags = {f"tags.{plain(key)}": plain(value) for key, value in pairs}
    if len(tags) < len(pairs):
        raise _malformed(name + text, "a series: it repeats a tag")
    return tags


def name_of(text: str) -> str:
    return plain(text, _IN_NAME)


def value_of(text: str) -> Any:
    if text.startswith('"'):
        return plain(text[1:-1], _IN_STRING)
    if number := _NUMBER.fullmatch(text):
        return int(number[1] + number[2]) if number[2] else float(text)
    if (boolean := _BOOLEANS.get(text.lower())) is None:
        raise _malformed(text, "a value in Influx line protocol")
    return boolean


def plain(text: str, escapes: re.Pattern[str] = _IN_KEY) -> str:
    return (
        escapes.sub(lambda found: _CONTROLS.get(found[1], found[1]), text) if "\\" in text else text
    )


def _malformed(text: str, what: str) -> RecordError:
    return RecordError(Reason.MALFORMED, f"{quoted(text[:80])} is not {what}")
