"""How flagged events are grouped."""

from typing import Annotated

import msgspec


class EpisodeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[episodes]` section. Changing it keeps the model and the open episodes."""

    quiet_seconds: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 600.0
    """An episode closes after this much event time without a flagged event."""
    quiet_events: Annotated[int, msgspec.Meta(ge=1)] = 300
    """The same, as a count, for events that have no time of their own."""
