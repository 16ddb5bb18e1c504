"""The score of the pages on the Numenta Anomaly Benchmark (Lavin and Ahmad 2015), standard profile.

    python -m benchmarks.nab FOLDER [--seeds 0 1 2]

The folder is a site as in `benchmarks.sites`: a file for each series, and NAB's windows as its
incidents. Each page is a detection, at the first row that is not before its `raised_at`. Unlike
the entries of NAB's scoreboard, no threshold is fitted to the windows.
"""

import argparse
import math
import statistics
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.sites import play, player_of, recordings
from hyperwatch.tools.backtest.trial import Trial

FALSE_POSITIVE = 0.11
"""The weight of one. That of a true positive, and of a missed window, is 1."""
PROBATION_SHARE, PROBATION_ROWS = 0.15, 750


class Score(NamedTuple):
    raw: float
    null: float
    """Of a detector that never detects."""
    perfect: float


def scaled_sigmoid(position: float) -> float:
    """Weigh a position that is -1 at the start of a window, and 0 just past its end."""
    return -1.0 if position > 3 else -math.tanh(2.5 * position)


def score_rows(rows: int, windows: Sequence[tuple[int, int]], detections: Iterable[int]) -> Score:
    """Score one series. Windows are first and last rows, in order, and do not overlap."""
    probation = min(int(PROBATION_SHARE * rows), PROBATION_ROWS)
    earned = {window: -1.0 for window in windows if window[1] >= probation}
    null, lost = -len(earned), 0.0
    for row in sorted({row for row in detections if probation <= row < rows}):
        begun = bisect_right(windows, row, key=lambda window: window[0])
        if not begun:
            lost -= FALSE_POSITIVE
            continue
        first, last = window = windows[begun - 1]
        if row <= last:
            worth = scaled_sigmoid((row - last - 1) / (last - first + 1)) / scaled_sigmoid(-1)
            earned[window] = max(earned[window], worth)
        else:
            lost += FALSE_POSITIVE * scaled_sigmoid((row - last) / max(last - first, 1))
    return Score(sum(earned.values()) + lost, null, len(windows))


def score_trial(trial: Trial) -> Score:
    """Score the replay of one series."""
    (series,) = trial.timelines
    times = trial.timelines.times(series)
    spans = sorted((one.start, one.end) for one in trial.incidents)
    windows = [
        (int(times.searchsorted(a)), int(times.searchsorted(b, "right")) - 1) for a, b in spans
    ]
    pages = [page.time for episode in trial.episodes.values() for page in episode.pages]
    return score_rows(len(times), windows, times.searchsorted(pages).tolist())


def normalised(scores: Iterable[Score]) -> float:
    """Return the score over all series: 0 for no detections, and 100 for perfect ones."""
    raw, null, perfect = map(sum, zip(*scores, strict=True))
    return 100 * (raw - null) / ((perfect - null) or math.nan)


def score_site(site: Path, seed: int = 0) -> float:
    trials = (
        play(one, player_of(one, one.config({"model.seed": seed}))) for one in recordings(site)
    )
    return normalised(map(score_trial, trials))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    scores = [score_site(args.folder, seed) for seed in args.seeds]
    each = ", ".join(f"{score:.1f}" for score in scores)
    print(f"NAB, standard profile: {statistics.mean(scores):.1f} (by seed: {each})")


if __name__ == "__main__":
    main()
