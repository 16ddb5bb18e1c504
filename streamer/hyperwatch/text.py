"""Numbers, times and users' text as alerts, summaries, the report and the console show them."""

from collections.abc import Callable, Sequence

_UNDATED = "1970-01-01T00:00:00.000Z"
"""As the records of a file with no times have it."""
RULES = {
    "anomaly": "Anomaly",
    "frozen": "Frozen sensor",
    "silent": "Silent sensor",
    "bad_quality": "Bad quality",
    "feed_silent": "Silence of the feed",
    "feed_unreadable": "Unreadable feed",
}
NETWORK_FINDINGS = {
    "scan": "Scan",
    "password_guessing": "Password guessing",
    "flood": "Flood",
    "unreachable": "Service down",
    "beacon": "Beacon",
    "upload": "Large upload",
    "download": "Large download",
    "first_contact": "First contact",
    "surge": "Surge",
    "dns_tunnel": "DNS tunnel",
    "generated_domains": "Generated domains",
    "rare_client": "Rare client",
    "signature": "Signature",
}
FINDINGS = NETWORK_FINDINGS | {
    "step": "Sudden change",
    "spike": "Spike",
    "drift": "Drift",
    "added_variance": "Added variance",
    "lost_variance": "Lost variance",
    "relation": "Broken relation",
    "peers": "Departure from peers",
    "schedule": "Departure from schedule",
    "rare_text": "Rare value",
}
VARIANCES = "added_variance", "lost_variance"
"""The findings whose reasons hold moves from reading to reading, and no levels."""
CLAUSES: dict[str | None, str] = {
    "added_variance": "{} moves by {} from reading to reading, usually by {}",
    "lost_variance": "{} moves by {} from reading to reading, usually by {}",
    "relation": "{} is {}, where its other tags suggest {}",
    "peers": "{} is {}, where like machines suggest {}",
    "schedule": "{} is {}, usually {} at this time",
}
"""By finding, for a field, its observed value and its usual one, where those are not plain."""


def number(value: float, digits: int = 4) -> str:
    """Round to significant digits, but spell out whole numbers."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def span(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return counted(round(seconds), "second")


def size(octets: float) -> str:
    for unit, length in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if octets >= length:
            return f"{number(octets / length, 2)} {unit}"
    return counted(round(octets), "byte")


def loss(value: float) -> str:
    """Keep two decimals on ordinary losses, so that a column of them lines up."""
    return f"{value:.2f}" if 0.1 <= value < 100 else number(value, 3)


def printable(text: str) -> str:
    """Spell out what is invisible, would turn the line round, or a terminal would act on."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def plain(text: str, longest: int = 300) -> str:
    """Cut a text short, and make it `printable`."""
    return printable(text[:longest]) + "…" * (len(text) > longest)


def when(iso: str) -> str:
    """Shorten an alert's time, which is in UTC, to the second."""
    return "no time" if iso.startswith(_UNDATED) else iso[:19].replace("T", " ")


def title(rule: str, finding: str | None = None) -> str:
    """Name an episode as its message does."""
    return FINDINGS.get(finding or "", RULES[rule])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(texts: Sequence[str], most: int) -> str:
    """Name the first few, and count the rest."""
    more = len(texts) - most
    return ", ".join(texts[:most]) + (f" and {more:,} more" if more > 0 else "")


FILTERS: dict[str, Callable[..., str]] = {
    "number": number,
    "loss": loss,
    "plain": plain,
    "when": when,
    "counted": counted,
    "rule": title,
}
