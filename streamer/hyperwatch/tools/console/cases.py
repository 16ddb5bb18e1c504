"""The episodes and verdicts that the console knows. It has no sockets, files or clock.

A *moment* orders records and verdicts: the broker's time in milliseconds, or a row of a file.
"""

import heapq
import threading
import zlib
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hyperwatch.engine.episodes.records import Alert, AlertReason, decode_alert, encode_alert
from hyperwatch.engine.types import TELLING_SHARE
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from hyperwatch.text import VARIANCES, title

MOST_CASES = 5000
MOST_BYTES = 64 * 2**20
MOST_VERDICTS = 50_000
REVIEWS = 10
SIMILAR = 5
_LONGEST_TEXT = 500
_SIGNS = 8
_LEAST_OVERLAP = 0.3

Tab = Literal["queue", "reviews", "judged", "gone"]


class Judgement(NamedTuple):
    """A verdict that is in force."""

    verdict: str
    by: str
    moment: int
    everywhere: bool


class Sent(NamedTuple):
    """A request that has not been stored: not yet or, if there is a `refusal`, not at all."""

    verdict: str
    refusal: str = ""


@dataclass
class Case:
    """An episode or a review as of its latest record, which is kept compressed."""

    id: str
    entity: str
    members: list[str]
    rule: str
    finding: str
    reason: str
    start: str
    events: int
    expected_loss: float
    is_open: bool
    is_review: bool
    signs: dict[str, float]
    """The share of the blame by field and direction."""
    opened: int
    worsened: int
    latest: int
    """The moments of its first record, of the last that would page, and of the last of all."""
    record: bytes
    replay: int
    """Which replay of a file last raised it."""
    is_whole: bool
    """Whether its first record was seen, so that `opened` is true."""
    is_gone: bool = False

    @property
    def alert(self) -> Alert:
        return decode_alert(zlib.decompress(self.record))

    @property
    def title(self) -> str:
        return title(self.rule, self.finding)

    @property
    def entities(self) -> set[str]:
        return {self.entity, *self.members}

    def overlap(self, other: "Case") -> float:
        """Return how much of the blame the two have in common, from 0 to 1."""
        if self.rule != other.rule:
            return 0.0
        return sum(min(share, other.signs.get(sign, 0)) for sign, share in self.signs.items())


class Effect(NamedTuple):
    """Episodes that are like a judged one, and within its verdict's scope."""

    before: int
    since: list[Case]
    gone: list[Case]


class Cases:
    """Bounded in count and in bytes. Hold `lock` while using it."""

    def __init__(self, ids_repeat: bool = False) -> None:
        self._ids_repeat = ids_repeat
        self.lock = threading.RLock()
        self.by_id: dict[str, Case] = {}
        self.verdicts: OrderedDict[str, Judgement] = OrderedDict()
        self.sent: dict[str, Sent] = {}
        self.dropped = 0
        self.version = 0
        """Rises with every change."""
        self._bytes = 0
        self._replay = 0

    def add(self, alert: Alert, moment: int) -> None:
        """Take in an episode's next record."""
        details, action = alert.hyperwatch, alert.event.action
        old = self.by_id.get(details.episode)
        is_first = old is None or action == "open"
        is_news = action == "update" and details.cause != "grew"
        case = self.by_id[details.episode] = Case(
            id=details.episode,
            entity=details.entity[:_LONGEST_TEXT],
            members=[member[:_LONGEST_TEXT] for member in details.members or ()],
            rule=details.rule,
            finding=(details.finding or "")[:_LONGEST_TEXT],
            reason=alert.event.reason[:_LONGEST_TEXT],
            start=alert.event.start,
            events=details.events,
            expected_loss=details.expected_loss,
            is_open=action in ("open", "update"),
            is_review=action == "review",
            signs={_sign(r): r.share for r in details.reasons[:_SIGNS] if _tells(r, alert)},
            opened=old.opened if old and not is_first else moment,
            worsened=old.worsened if old and not (is_first or is_news) else moment,
            latest=moment,
            record=zlib.compress(encode_alert(alert), 1),
            replay=self._replay,
            is_whole=action in ("open", "review") or bool(old and old.is_whole),
        )
        if (held := self.verdicts.get(case.id)) and held.moment < self._raised_at(case.id):
            del self.verdicts[case.id]
        self._bytes += len(case.record) - (len(old.record) if old else 0)
        if len(self.by_id) > MOST_CASES or self._bytes > MOST_BYTES:
            self._make_room()
        self.version += 1

    def judge(self, stored: StoredVerdict, moment: int) -> None:
        """Take in a stored verdict, from whichever client."""
        request, name = stored.request, stored.id[:_LONGEST_TEXT]
        if request.topic_id or moment < self._raised_at(name):
            return  # It is on an earlier episode of this id.
        self.verdicts.pop(name, None)
        if request.verdict != "retract":
            self.verdicts[name] = Judgement(
                request.verdict, request.by[:80], moment, request.everywhere
            )
            if len(self.verdicts) > MOST_VERDICTS:
                self.verdicts.popitem(last=False)
        if (sent := self.sent.get(name)) and (sent.refusal or sent.verdict == request.verdict):
            del self.sent[name]
        self.version += 1

    def note(self, request: VerdictRequest, refusal: str = "") -> None:
        """Note that a request is on its way, or was refused."""
        if (name := request.stored_id("")) in self.by_id:
            self.sent[name] = Sent(request.verdict, refusal)
            self.version += 1

    def begin_replay(self) -> None:
        self._replay += 1
        self.dropped = 0

    def end_replay(self) -> None:
        """Set apart what an earlier replay raised, and this one did not."""
        raised: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in self.by_id.values():
            case.is_gone = case.replay != self._replay
            if not (case.is_gone or case.is_review):
                raised[case.entity, case.rule].append(case)
        for case in [c for c in self.by_id.values() if c.is_gone and c.id not in self.verdicts]:
            # An episode that now begins on another event has a new id, but is still raised.
            if case.is_review or any(
                other.opened <= case.latest and case.opened <= other.latest
                for other in raised[case.entity, case.rule]
            ):
                self._drop(case)
        self.version += 1

    def verdict_on(self, case: Case) -> str:
        """Return the verdict that holds or is on its way, or ""."""
        if (sent := self.sent.get(case.id)) and not sent.refusal:
            return "" if sent.verdict == "retract" else sent.verdict
        return self.verdicts[case.id].verdict if case.id in self.verdicts else ""

    def has_worsened(self, case: Case) -> bool:
        """Tell whether an episode has paged again since it was judged normal."""
        held = self.verdicts.get(case.id)
        if held is None or (case.id in self.sent and not self.sent[case.id].refusal):
            return False
        return held.verdict == "normal" and case.worsened > held.moment

    def tab_of(self, case: Case) -> Tab:
        if self.verdict_on(case) and not self.has_worsened(case):
            return "judged"
        if case.is_review:
            return "reviews"
        return "gone" if case.is_gone else "queue"

    def tabs(self) -> dict[Tab, list[Case]]:
        """Return the cases by tab, in no order."""
        tabs: dict[Tab, list[Case]] = {"queue": [], "reviews": [], "judged": [], "gone": []}
        for case in self.by_id.values():
            tabs[self.tab_of(case)].append(case)
        tabs["reviews"] = heapq.nlargest(REVIEWS, tabs["reviews"], key=lambda case: case.latest)
        return tabs

    def similar(self, case: Case) -> list[tuple[float, Case]]:
        """Return the judged cases whose reasons overlap most with this one's."""
        judged = (other for other in self.by_id.values() if other.id in self.verdicts)
        ranked = ((case.overlap(other), other) for other in judged if other is not case)
        best = heapq.nlargest(SIMILAR, ranked, key=lambda pair: pair[0])
        return [pair for pair in best if pair[0] >= _LEAST_OVERLAP]

    def effect(self, case: Case) -> Effect | None:
        """Return what has become of a case's pattern since its verdict."""
        if (held := self.verdicts.get(case.id)) is None:
            return None
        alike = [
            other
            for other in self.by_id.values()
            if other is not case
            and not other.is_review
            and (held.everywhere or other.entities & case.entities)
            and case.overlap(other) >= _LEAST_OVERLAP
        ]
        later = [other for other in alike if other.opened > held.moment]
        return Effect(
            len(alike) - len(later),
            [other for other in later if not other.is_gone],
            [other for other in later if other.is_gone],
        )

    def _raised_at(self, name: str) -> int:
        """Ids repeat when offsets do, and an older verdict must not hide the new episode."""
        case = self.by_id.get(name)
        return case.opened if case and case.is_whole and self._ids_repeat else -1

    def _make_room(self) -> None:
        """Drop a tenth: old reviews, then the oldest of what is over, then of what is open."""
        newest_reviews = {case.id for case in self.tabs()["reviews"]}

        def worth(case: Case) -> tuple[bool, bool, int]:
            is_shown = not case.is_review or case.id in newest_reviews or case.id in self.verdicts
            return is_shown, case.is_open, case.latest

        for case in sorted(self.by_id.values(), key=worth):
            if len(self.by_id) <= 0.9 * MOST_CASES and self._bytes <= 0.9 * MOST_BYTES:
                return
            self._drop(case)
            self.dropped += not case.is_review

    def _drop(self, case: Case) -> None:
        del self.by_id[case.id]
        self.sent.pop(case.id, None)
        self._bytes -= len(case.record)


def _tells(reason: AlertReason, alert: Alert) -> bool:
    return reason.share >= TELLING_SHARE or reason is alert.hyperwatch.reasons[0]


def _sign(reason: AlertReason) -> str:
    if reason.finding in VARIANCES:
        return f"{reason.finding}={reason.field}"[:_LONGEST_TEXT]
    if reason.observed is None or reason.usual is None:
        return f"={reason.field}={reason.observed_text}"[:_LONGEST_TEXT]
    return f"{'+' if reason.observed > reason.usual else '-'}{reason.field}"[:_LONGEST_TEXT]
