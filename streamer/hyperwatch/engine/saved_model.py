"""A model that a replay has taught, from which a daemon's partitions can start."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import TypeVar

from hyperwatch.config import Config
from hyperwatch.engine.monitoring.monitors import MonitorsState
from hyperwatch.engine.network.addresses import WHOLE, Share
from hyperwatch.engine.pipeline import Pipeline, PipelineState
from hyperwatch.engine.state import archive
from hyperwatch.errors import ConfigError, SnapshotError
from hyperwatch_models.stream.labelled import LabelledExamples
from hyperwatch_models.stream.memory import NormalMemory
from hyperwatch_models.stream.rows import Ring

_Part = TypeVar("_Part", Ring, NormalMemory, LabelledExamples)


def save_model(path: Path, pipeline: Pipeline) -> None:
    """Write what was learned, without what ties it to its source."""
    archive.write(path, _for_any_source(pipeline))


def move_model(pipeline: Pipeline, source: str, share: Share) -> Pipeline:
    """Return a pipeline for another source, with what this one learned and no episodes."""
    stream = BytesIO(b"".join(_for_any_source(pipeline)))
    return Pipeline.load(pipeline.config, source, stream, f"the model of {pipeline.source}", share)


def _for_any_source(pipeline: Pipeline) -> archive.Pieces:
    state = pipeline.tracker.state(for_any_source=True)
    if isinstance(state.models, MonitorsState):
        state.models = state.models.for_any_source()
    else:
        for history in (scorer.history for scorer in state.models.scorers.values()):
            history.recent, history.suspects = _unkeyed(history.recent), _unkeyed(history.suspects)
            history.memory, history.labelled = _unkeyed(history.memory), _unkeyed(history.labelled)
    return pipeline.dump(PipelineState(state, {}))


def _unkeyed(part: _Part) -> _Part:
    """Make keys negative, so that a verdict on offset 17 of a topic never finds a file's row 17."""
    return replace(part, rows=replace(part.rows, key=~part.rows.key))


def load_model(path: Path, config: Config, source: str, share: Share = WHOLE) -> Pipeline:
    """Return a pipeline with the saved model and no episodes, or say why it does not fit."""
    try:
        with path.open("rb") as file:
            return Pipeline.load(config, source, file, str(path), share)
    except OSError as error:
        raise ConfigError(f"cannot read the model {path}: {error.strerror}") from None
    except archive.OtherKind:
        raise SnapshotError(f"{path} was not written by `hyperwatch replay --save-model`") from None
    except ConfigError as error:
        raise ConfigError(
            f"{path}: {error}; replay and run with the same feed, [model] and [entities]"
        ) from None
