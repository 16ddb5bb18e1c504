"""How hosts and machines are followed."""

from typing import Annotated, Literal

import msgspec

from hyperwatch.config.patterns import Patterns, Written

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e12)]


class TagSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a user knows of some tags. What is left out is as a later rule says, or the default."""

    name: Written
    entity: Written = "*"
    deadband: Annotated[float, msgspec.Meta(ge=0, le=1e30)] | None = None
    """A smaller change is none. In the tag's own units, and for a counter per hour."""
    direction: Literal["up", "down", "both"] | None = None
    input: bool | None = None
    """An input, such as the weather or a setpoint, explains other tags and is never at fault."""

    def __post_init__(self) -> None:
        Patterns(self.name)
        Patterns(self.entity)
        if (self.deadband, self.direction, self.input) == (None, None, None):
            raise ValueError("give the tags a `deadband`, a `direction`, or `input = true`")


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
    tags: Annotated[tuple[TagSettings, ...], msgspec.Meta(max_length=1000)] = ()
