"""How hosts and machines are followed."""

from typing import Annotated

import msgspec

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e12)]


class EntitySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[entities]` section. A snapshot fits only the `capacity` that it was made with."""

    capacity: Annotated[int, msgspec.Meta(ge=16, le=1_000_000)] = 16_384
    """Hosts or machines that one source follows at a time."""
    hold_seconds: Seconds = 3600.0
    """A tag's last value stands for this long, or for three of its usual intervals if longer."""
    accept_after_seconds: Seconds = 86_400.0
    """A change that lasts this long becomes the entity's baseline. Without times, a count."""
    mode_tags: tuple[str, ...] = ("*mode", "*recipe", "state", "running")
    """Patterns for the tags whose values each have their own baseline, in any letter case."""
