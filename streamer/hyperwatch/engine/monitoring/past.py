"""The recent rows of a machine, tag by tag."""

import math

from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.kept import Kept
from hyperwatch.engine.monitoring.recent import Recent
from hyperwatch.engine.past import Point, Window

_LONGEST_TEXT = 40

_Cell = tuple[Kept, int, int]
"""A block, a row of it, and a place among that row's tags or else -1."""


class MachinesPast:
    """A `Past`."""

    def __init__(self, recent: Recent) -> None:
        self._recent = recent

    def fields(self, entity: str, sensor: str, last: int) -> list[str]:
        layouts = [block.layout(row) for block, row in self._recent.rows_of(entity, -1, last)]
        if any(sensor in layout.names for layout in reversed(layouts)):
            return [sensor]
        own = [layout for layout in layouts if sensor in layout.kind.split("/")] or layouts
        return [name for layout in own[-1:] for name in layout.names if not name.endswith(TEXT)]

    def points(self, entity: str, field: str, window: Window) -> list[Point]:
        places: dict[int, int] = {}
        cells: list[_Cell] = []
        for block, row in self._recent.rows_of(entity, window.after, window.last):
            names = block.layout(row).names  # Rows share these, so each is searched once.
            if (place := places.get(id(names))) is None:
                place = places[id(names)] = names.index(field) if field in names else -1
            if place >= 0 or field in block.texts.get(row, ()):
                cells.append((block, row, place))
        chosen = window.choose([block.keys.item(row) for block, row, _ in cells])
        return [point for at in chosen if (point := _point(field, cells[at : at + 2]))]


def _point(field: str, cells: list[_Cell]) -> Point | None:
    """Return the first of two readings. The second may hold its band: see `bands.expected`."""
    block, row, place = cells[0]
    key, time_ms = block.keys.item(row), block.times_ns.item(row) // 10**6
    if place < 0:
        return Point(key, time_ms, block.texts[row][field][:_LONGEST_TEXT])
    if not math.isfinite(value := block.values.item(block.starts.item(row) + place)):
        return None
    high, low = _band(*cells[1]) if cells[1:] else (math.nan, math.nan)
    if not low < high:
        low, high = _band(*cells[0])
    if not (low < high and math.isfinite(high - low)):
        return Point(key, time_ms, value)
    return Point(key, time_ms, value, float(f"{low:.7g}"), float(f"{high:.7g}"))


def _band(block: Kept, row: int, place: int) -> list[float]:
    return block.bands[block.starts.item(row) + place].tolist() if place >= 0 else [math.nan] * 2
