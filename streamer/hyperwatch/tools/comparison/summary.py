"""The outcome of a comparison, as text for a terminal and as CSV."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hyperwatch.text import listed, number, plain
from hyperwatch.tools.comparison.methods import METHODS
from hyperwatch.tools.comparison.table import Table
from hyperwatch.tools.comparison.trials import Outcome, Plan
from hyperwatch_connectors.errors import quoted
from hyperwatch_models.validation import UNLABELLED, Codes

RATES = ["accuracy", "AUC", "precision", "PD", "PF", "F1", "G-mean"]
_MOST_NAMES = 8


def as_csv(outcome: Outcome) -> str:
    """One row for each method and repeat."""
    return _frame(outcome).to_csv(float_format="%.10g", lineterminator="\n")


def opening(table: Table, plan: Plan, outcome: Outcome) -> str:
    """What was read, and how it was split."""
    texts = int(table.is_text.sum())
    labels, truth, costs = outcome.first.labels, table.truth[outcome.first.test], plan.costs
    low, high = costs.miss_ends
    miss = number(low) if low == high else f"{number(low)} to {number(high)}"
    never, always = np.sum(truth == 1) * costs.mean_miss, np.sum(truth == 0) * costs.false_alarm
    unused = [f"{plain(name, 40)} ({why})" for name, why in table.unused.items()]
    rows = {
        "rows": _counts(table.truth),
        "features": f"{len(table.fields) - texts:,} of numbers, {texts:,} of text",
        "not used": listed(unused, _MOST_NAMES),
        "training": _counts(labels),
        "test": f"{_counts(truth)}; {'the last rows' if plan.in_order else 'drawn at random'}",
        "costs": f"{miss} a miss, {number(costs.false_alarm)} a false alarm; "
        f"flagging no test row costs {number(never)}, and every one {number(always)}",
    }
    return "\n".join(f"{name:<10}{value}" for name, value in rows.items() if value)


def ranking(plan: Plan, outcome: Outcome) -> str:
    """The methods, cheapest first."""
    low, high = plan.costs.miss_ends
    costs = ["cost"] if low == high else ["cost", "worst cost"]
    by_method = _frame(outcome).groupby("method", sort=False)
    means, spreads, seconds = by_method.mean(), by_method.std(), by_method["seconds"].median()
    knowing = {method.name for method in METHODS if method.knows_cost}
    # Three digits of the cheapest cost, unless that is next to nothing.
    scale = max(means["cost"].min(), min(low, plan.costs.false_alarm))
    decimals = max(0, 2 - int(np.floor(np.log10(scale))))
    lines = [["method", *RATES, *costs, "seconds"]]
    for name in means.sort_values(["cost", "AUC"], ascending=[True, False], kind="stable").index:
        cells = [name + "*" * (name in knowing)]
        for column in RATES + costs:
            pair = [means[column][name], spreads[column][name]][: min(plan.repeats, 2)]
            cells.append(
                "±".join(_rate(v) if column in RATES else f"{v:,.{decimals}f}" for v in pair)
            )
        lines.append([*cells, f"{seconds[name]:.2f}"])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines
    )


def legend(plan: Plan) -> str:
    """How to read the ranking."""
    text = "One split, and so no spread."
    if plan.repeats > 1:
        text = f"Mean ± standard deviation over {plan.repeats} repeats, and the median time of one."
    text += " PD is the share of anomalies that are flagged, and PF that of normal rows."
    if len(set(plan.costs.miss_ends)) > 1:
        text += " Cost is at the middle of the interval, and worst cost at its top."
    text += " * marks a method that learns with the costs."
    if plan.tune_threshold:
        aim = f"best F{plan.costs.f_beta:g}" if plan.costs.f_beta else "least cost"
        return _wrap(f"{text} Every threshold was tuned for the {aim} on held-out training rows.")
    return _wrap(f"{text} Each flags by its own rule; --tune-threshold tunes them all alike.")


def remarks(table: Table, plan: Plan, outcome: Outcome) -> Iterator[str]:
    """What was left out, and what may make the figures mislead."""
    yield from _grouped("Left out", outcome.left_out)
    yield from _grouped("Warning from", outcome.warned)
    if table.first_reject:
        yield f"Rejected rows: {table.rejected:,}. The first: {plain(table.first_reject.detail)}"
    if table.skipped:
        yield f"Records that are empty or of another type: {table.skipped:,}."
    if giveaways := [quoted(name) for name in table.giveaways()]:
        yield _wrap(
            f"One column is enough to tell the classes apart: {listed(giveaways, _MOST_NAMES)}. "
            "If it was made from the truth, --ignore it."
        )
    if table.has_times and not plan.in_order:
        yield _wrap(
            "The rows have times. Neighbours in time are alike, so a random split flatters every "
            "method; --in-order tests on the last rows."
        )
    copies = pd.DataFrame(table.values).duplicated().mean()
    if copies > 0.1:
        yield f"{copies:.0%} of the rows repeat an earlier one, so many test rows are not new."


def _frame(outcome: Outcome) -> pd.DataFrame:
    frames = {name: pd.DataFrame(repeats) for name, repeats in outcome.figures.items()}
    return pd.concat(frames, names=["method", "repeat"])


def _counts(labels: Codes) -> str:
    kinds = {"anomalous": 1, "normal": 0, "unlabelled": UNLABELLED}
    parts = [f"{np.sum(labels == code):,} {kind}" for kind, code in kinds.items() if code in labels]
    return f"{len(labels):,} ({', '.join(parts)})"


def _rate(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def _grouped(title: str, reasons: Mapping[str, str]) -> Iterator[str]:
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    for reason, alike in names.items():
        yield f"{title} {', '.join(alike)}: {reason}"


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)
