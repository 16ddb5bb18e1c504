"""All that is kept of a source's machines and tags, as arrays of records that the kernels share.

Names and texts are numbers here, and NaN or `NONE` stands for what is not known.
"""

from enum import IntEnum

from hyperwatch_models.signals.state import records

NONE = -1
CLEARED = -(2**31)
"""In place of a text: the tag no longer has a value."""
MAX_TAGS = 512
MAX_STRAYS = 2048
"""Both are of one machine. A stray has reported only once, and is in no row until it recurs."""


class Fault(IntEnum):
    SOUND = 0
    SILENT = 1
    FROZEN = 2
    BAD_QUALITY = 3


class News(IntEnum):
    """What a notice tells."""

    ENDED = 0
    STARTED = 1
    COUNTS = 2
    """A tag has begun to behave as a counter."""
    MEASURES = 3
    """It has stopped."""
    EVICTED = 4
    IGNORED = 5
    """For the first time, a tag has found no room."""


CHAIN = records(first="<i8", last="<i8", count="<i8")
"""A list of the records of one array, which are linked by their `before` and `after`."""

RHYTHM = records(time="<f8", step="<i8", count="<i8", interval="<f8", scatter="<f8", steps="<f8")
"""When something reports, in seconds and in steps of whatever reports beside it."""

RUN = records(
    rises="<i8",
    idle="<i8",  # Equal readings before the first rise.
    repeats="<i8",  # Those since.
    smallest="<f8",
    largest="<f8",
)
"""A tag's readings since it last fell."""

TREND = records(
    is_counter="|b1",
    last="<f8",
    run=RUN,
    dip="<f8",  # A counter's reading under `last`. The next one shows whether it was a glitch.
    peak="<f8",  # From where it last fell.
    falls="<i8",
    needed="<i8",  # Rises that outlast by far any run that has ended, and so are no tooth of a saw.
)
"""Whether a tag keeps rising and never falls, but for resets and wraps."""

TAG = records(
    name="<i8",
    machine="<i8",
    rhythm=RHYTHM,
    value="<f8",  # The last reading, or a counter's rate. NaN after one of bad quality.
    text="<i8",  # In its place.
    fault="<i8",
    total="<f8",  # A counter's last reading.
    total_at="<f8",
    changed_at="<f8",
    repeats="<i8",
    most_repeats="<i8",
    turns="<i8",
    former="<f8",  # The reading before its latest change.
    trend=TREND,
    has_trend="|b1",  # One whose role is given has none.
    rising="|b1",
    is_new="|b1",  # Whether it has reported only once.
    is_fresh="|b1",  # Whether it has reported since its machine's last row.
    is_stray="|b1",
    before="<i8",
    after="<i8",
    collision="<i8",  # The next tag in its bucket.
)

MACHINE = records(
    kind="<i8",
    rhythm=RHYTHM,
    times=("<f8", 3),  # Of its last three rows. Their median is its clock.
    due="<i8",  # How many tags make a row complete.
    rows="<i8",
    is_wide="|b1",  # Whether it sends several tags in an event, so that each event is a row.
    class_name="<i8",
    mode="<i8",
    fault="<i8",  # Of all its tags at once.
    reported="<i8",  # The name under which that was reported.
    mode_digest="<u8",  # Of the values from which `mode` was named.
    heard="<i8",  # 0 for a free place, 1 after one event, and then 2.
    fresh="<i8",
    tags=CHAIN,
    strays=CHAIN,
    before="<i8",
    after="<i8",
)

FLEET = records(
    events="<i8",
    round_time="<f8",
    round_events="<i8",
    evictions="<i8",
    ignored="<i8",
    capacity="<i8",
    most_tags="<i8",
    hold="<f8",  # Seconds for which a reading stands.
    by_exception="|b1",  # Whether it stands until the next one, however long that takes.
    once=CHAIN,
    again=CHAIN,  # Machines heard once and those heard again, with the longest unheard first.
    spare=CHAIN,  # Free places for tags.
    notices="<i8",
    cells="<i8",  # These two count what the kernels have written.
)

NAME = records(has_role="|b1", is_counter="|b1", is_mode="|b1", is_too_long="|b1")
"""What the settings say of a tag's name."""

NOTICE = records(
    news="<i8",
    machine="<i8",
    name="<i8",
    class_name="<i8",
    fault="<i8",
    since="<f8",  # How long ago the fault began.
    interval="<f8",
    value="<f8",
    text="<i8",
)

CELL = records(event="<i4", name="<i4", text="<i4", is_rate="|b1", is_mode="|b1", value="<f8")
"""One value in the row that an event completes."""
