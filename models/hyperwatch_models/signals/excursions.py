"""Weighs a tag's evidence, follows its excursion, and says what that looks like.

`excess` holds, for each signal, the log of how many times as far out as is usual it lies.
"""

import numpy as np

from hyperwatch_models.signals.pace import has_just_resumed, quiet
from hyperwatch_models.signals.state import (
    BY_DAY,
    BY_WEEK,
    CHANGE,
    DAY,
    DRIFT,
    LEVEL,
    PEERS,
    PEERS_AVERAGE,
    RELATION,
    RELATION_STEP,
    SHIFT,
    STEP,
    VARIANCE,
    Record,
    Shape,
)
from hyperwatch_models.stream.kernel import Doubles, helper

LEAST_CROSSINGS, ENOUGH_CROSSINGS = 8, 200
RECURRENCE = 0.7
"""What the log of a tag's recent pages takes off its log odds. It is not fitted, as it depends on
what the weights decide."""
FADING_SECONDS, FADING_ROWS = 3 * DAY, 200
"""In the longer of these, the count of a tag's pages fades by a factor of e."""
SOME_EVIDENCE = 3.0
"""A reading after one with less than this may be a stray."""
ALARMING = -np.log(10)
"""The log odds that page at the default costs. What passes them is not learned."""
NOTABLE = ALARMING - 2
"""From these on, a tag is in an excursion."""
NOISIER, JUMPS = 1.8, 6
"""So many times the usual jitter, in so many jumps about an unchanged level, is added variance."""
LEAP = 5.0
"""Noise does not take a reading so many times its tag's jitter from the short average."""
RETURNED = 0.2
"""A tag, or its average, has arrived once only this share of the way is left."""
PLAIN = np.log(1.5)
"""An excess that names an excursion, whatever other signals show."""


@helper
def experience_of(crossings: int) -> float:
    return float(np.log(min(max(crossings, LEAST_CROSSINGS), ENOUGH_CROSSINGS) / ENOUGH_CROSSINGS))


@helper
def log_odds(
    weights: Record, pace: Record, tag: Record, evidence: float, experience: float, tags: int
) -> float:
    return float(
        weights.intercept
        + weights.evidence * np.log1p(evidence)
        + weights.experience * experience
        + weights.first * (not tag.is_notable)
        - RECURRENCE * np.log1p(tag.pages)
        + weights.tags * np.log(tags)
        + weights.resumed * has_just_resumed(pace)
    )


@helper
def stay_home(tag: Record) -> None:
    """Before a reading: note where a tag is, unless an excursion has begun or may be beginning."""
    if not (tag.is_out or _has_leapt(tag)):
        tag.home, tag.home_long, tag.home_jitter, tag.jumps = tag.short, tag.long, tag.jitter, 0


@helper
def _has_leapt(tag: Record) -> bool:
    """Whether a tag has jumped away from its home, and its short average is still on the way."""
    way, left = abs(tag.last - tag.home), abs(tag.last - tag.short)
    return bool(tag.jumps and way > left > max(LEAP * tag.home_jitter, RETURNED * way))


@helper
def follow(pace: Record, tag: Record, score: float, stands: bool, accept_after: float) -> None:
    """Begin, continue or end a tag's excursion."""
    tag.pages *= 1 - pace.interval / max(FADING_SECONDS, FADING_ROWS * pace.interval)
    if score > ALARMING:
        tag.paged = pace.age
    elif tag.paged and pace.age - tag.paged > 2 * quiet(pace):
        tag.pages, tag.paged = tag.pages + 1, 0.0
    if tag.is_rebaselined and not tag.is_notable:  # Whatever comes next is another fault.
        tag.top_score, tag.suddenness = -np.inf, 0.0
    if score > NOTABLE or stands:
        if not tag.is_out:
            tag.is_out, tag.top_score, tag.suddenness = True, -np.inf, 0.0
        tag.active = pace.age
        if score > ALARMING and not tag.is_alarming:
            tag.is_alarming, tag.began = True, pace.age
        if score > ALARMING or stands:
            tag.alarmed = pace.age
        tag.is_rebaselined = tag.is_alarming and pace.age - tag.began >= accept_after
    elif tag.is_out and pace.age - tag.active > quiet(pace):
        tag.is_out = tag.is_alarming = tag.is_rebaselined = tag.has_left = False
        tag.farthest = 0.0


@helper
def name(tag: Record, score: float, excess: Doubles, usual_jitter: float) -> None:
    """Set the shape of an excursion, by the reading that has had the most evidence."""
    if not tag.is_out:
        tag.top_score, tag.suddenness = -np.inf, 0.0
    sudden = max(excess[CHANGE], excess[STEP], excess[SHIFT])
    tag.suddenness = max(tag.suddenness, excess[CHANGE], excess[STEP])
    if excess[SHIFT] > excess[DRIFT]:  # A ramp shifts too, but its long average is further out.
        tag.suddenness = max(tag.suddenness, excess[SHIFT] - PLAIN)
    is_noisier = excess[VARIANCE] > 0 and tag.jitter > NOISIER * usual_jitter
    if is_noisier and tag.jumps >= JUMPS and abs(tag.long - tag.home_long) < tag.jitter / 2:
        tag.shape, tag.top_score = Shape.ADDED_VARIANCE.value, np.inf
    if score <= tag.top_score:
        return
    tag.top_score = score
    own = max(sudden, excess[LEVEL], excess[DRIFT])
    relation = max(excess[RELATION], excess[RELATION_STEP])
    peers, schedule = (
        max(excess[PEERS], excess[PEERS_AVERAGE]),
        max(excess[BY_DAY], excess[BY_WEEK]),
    )
    most = max(own, relation, peers, schedule, excess[VARIANCE])
    if own > min(2 * PLAIN, most / 2):
        # A leap is sudden even if such leaps have become usual.
        is_sudden = tag.suddenness >= min(PLAIN, own / 2) or _has_leapt(tag)
        tag.shape = Shape.STEP.value if is_sudden else Shape.DRIFT.value
    elif most == excess[VARIANCE]:
        is_calmer = tag.jitter < usual_jitter
        tag.shape = Shape.LOST_VARIANCE.value if is_calmer else Shape.ADDED_VARIANCE.value
    elif most == relation:
        tag.shape = Shape.RELATION.value
    else:
        tag.shape = Shape.PEERS.value if most == peers else Shape.SCHEDULE.value


@helper
def is_of_variance(tag: Record) -> bool:
    return tag.shape in (Shape.ADDED_VARIANCE.value, Shape.LOST_VARIANCE.value)
