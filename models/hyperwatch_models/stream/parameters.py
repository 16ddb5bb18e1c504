"""What an experiment may vary. The product runs on the defaults."""

from dataclasses import dataclass, field
from pathlib import Path

from hyperwatch_models.excursions import Influence
from hyperwatch_models.signals.weights import FITTED, Weights
from hyperwatch_models.stream.cache import source_digest


@dataclass(frozen=True)
class Parameters:
    """For example, `Scorer(settings, parameters=Parameters(without_evidence=("Drift",)))`."""

    without_evidence: tuple[str, ...] = ()
    """Kinds of evidence, by the name of their class, that count for nothing."""
    without_hyperedges: tuple[str, ...] = ()
    """Families that give no evidence and, unless they are all, carry no labels."""
    similarity: bool = True
    """Whether similarity to known anomalies counts."""
    vertex_weights: bool = True
    """If not, all unlabelled events weigh the same."""
    label_noise: bool = True
    """If not, every verdict is believed."""
    isolation_share: float = 0.7
    """Of a vertex's weight. The rest is its similarity to known anomalies."""
    label_weight: float = 16.0
    """The weight of a labelled vertex. An unlabelled one has at most 1."""
    carry: float = 0.45
    """In a time series, the share of an event's anomaly score that comes from earlier events."""
    linger: float = 4.0
    """That part is at most this many times the event's own, so it ends when the fault does."""
    machines: Weights = FITTED
    """Of the model of machines. Those above are of the model of events."""
    influence: Influence = field(default_factory=Influence)
    """Of verdicts on the excursions of machines and networks."""

    @property
    def fingerprint(self) -> str:
        """Stands for these parameters and all of the model's code. A stored fit needs the same."""
        return f"{source_digest(Path(__file__).with_name('model.py'))} {self!r}"


DEFAULTS = Parameters()
