"""Follows a replay, to measure it against incidents."""

from collections.abc import Sequence

from hyperwatch.config import Config
from hyperwatch.engine.episodes.costs import Assets
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.features import subject_of
from hyperwatch.engine.features.machines.namesakes import Namesakes
from hyperwatch.tools.backtest.incident_measures import Outcome, judge
from hyperwatch.tools.backtest.incidents import Incident
from hyperwatch.tools.backtest.pages import Episode, follow
from hyperwatch.tools.backtest.timelines import Timelines
from hyperwatch_connectors.events import Events


class Trial:
    """Keeps each event's time in `timelines`, and each episode's pages."""

    def __init__(self, config: Config, incidents: Sequence[Incident]) -> None:
        self.incidents = incidents
        self.timelines = Timelines(subject_of(config).has_flows)
        self.episodes: dict[str, Episode] = {}
        self._assets = Assets(config.attention.assets, config.costs)
        self._namesakes = Namesakes(config, {})

    def see(self, events: Events) -> None:
        self.timelines.add(self._namesakes.apart(events))

    def hear(self, alerts: Sequence[Alert]) -> None:
        follow(self.episodes, alerts)

    def outcome(self) -> Outcome:
        """Measure everything played so far."""
        return self.outcome_of(list(self.episodes.values()))

    def outcome_of(self, episodes: Sequence[Episode]) -> Outcome:
        """Measure any detector's episodes on the events played so far."""
        assets = self._assets
        return judge(self.incidents, episodes, self.timelines, lambda name: assets.of(name).costs)
