"""Machines: their tags are joined into rows, and their failed sensors are found."""

import msgspec

from hyperwatch.config import Config
from hyperwatch.engine.features.machines.fleet import Fleet
from hyperwatch.engine.features.machines.namesakes import FirstPlaces, Namesakes
from hyperwatch.engine.features.machines.stored import FleetState
from hyperwatch.engine.features.subject import Described, Subject, Times
from hyperwatch.engine.types import Fault
from hyperwatch_connectors.events import Events


class MachinesState(msgspec.Struct, tag="machines"):
    fleet: FleetState
    places: FirstPlaces = {}


class Machines(Subject):
    """Their rows go to `engine.monitoring`, and not to the model of events."""

    State = MachinesState

    def __init__(self, config: Config, state: MachinesState | None = None) -> None:
        state = state or MachinesState(FleetState())
        self._fleet = Fleet(config.entities, config.input.load_feed(), state.fleet)
        self._namesakes = Namesakes(config, state.places)

    def state(self, for_any_source: bool = False) -> MachinesState:
        fleet = self._fleet.state()
        if for_any_source:  # It has only some of the machines, and would report others as silent.
            fleet.once, fleet.again = [], []
        return MachinesState(fleet, self._namesakes.first)

    def describe(self, events: Events, times: Times) -> Described:
        return self._fleet.describe(self._namesakes.apart(events), times)

    def faults(self) -> set[Fault]:
        return self._fleet.faults()

    def stats(self) -> dict[str, float]:
        return self._fleet.stats()
