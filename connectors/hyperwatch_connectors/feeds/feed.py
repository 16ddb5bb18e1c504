"""The keys of a feed file. docs/input.md describes them for users."""

import re
from typing import Annotated, Literal

import msgspec

from hyperwatch_connectors.feeds.names import Joined, Names, fold, listed, matches

Role = Literal["number", "counter", "category", "id", "ignored"]


class Test(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stands for many values."""

    matches: str | None = None
    """A regular expression for a whole text."""
    above: float | None = None

    def __post_init__(self) -> None:
        if (self.matches is None) == (self.above is None):
            raise ValueError("give either `matches` or `above`")
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise ValueError(f"`matches` is not a regular expression: {error}") from None


Values = tuple[str | int | Test, ...]
Condition = dict[str, Values]


class Selection(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The records that a feed reads, or those that have a field."""

    only: Condition = {}
    """Each of these fields must have one of its values."""
    skip: Condition = {}
    """None of these may."""
    needs: tuple[Names, ...] = ()
    """Each of these must be there. Of an inner list, one will do."""

    @property
    def is_partial(self) -> bool:
        return bool(self.only or self.skip or self.needs)


class Field(Selection, frozen=True):
    """A field that is renamed or worked out from others."""

    role: Role
    source: Names = msgspec.field(default=(), name="from")
    """By default, the field's own name."""
    case: Literal["lower", "upper"] | None = None
    spellings: dict[str, str] = {}
    """What to write for a category's value. "" makes it missing."""
    hexadecimal: bool = False
    """Whether to write 0x0050 as 80."""
    addresses: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Of a list with commas, keep up to so many IP addresses, with spaces between them."""
    minus: Names = ()
    divide_by: Annotated[float, msgspec.Meta(gt=0)] | None = None
    decimals: Annotated[int, msgspec.Meta(ge=0, le=15)] | None = None
    scale_by: Names = ()
    """A sampling rate, which counts as 1 where it is 0 or missing."""
    between: tuple[Names, Names] | None = None
    """Two times, for the seconds from one to the other."""
    when: Condition = {}
    """Gives 1 if any of these fields has one of its values, else 0."""

    def __post_init__(self) -> None:
        is_number = self.role in ("number", "counter")
        if is_number and (self.case or self.spellings or self.hexadecimal):
            raise ValueError("`case`, `hexadecimal` and `spellings` are for a category or an id")
        if is_number and self.addresses:
            raise ValueError("`addresses` is for a category or an id")
        if not is_number and (self.decimals or self.scale_by or self.between or self.when):
            raise ValueError("`decimals`, `scale_by`, `between` and `when` are for a number")
        if not is_number and (self.minus or self.divide_by):
            raise ValueError("`minus` and `divide_by` are for a number")
        if bool(self.source) + bool(self.between) + bool(self.when) > 1:
            raise ValueError("give only one of `from`, `between` and `when`")


Ways = Annotated[tuple[Field, ...], msgspec.Meta(min_length=1)]
"""Each record takes the first that gives it a value."""


class RecordType(Selection, frozen=True):
    """Records beside a feed's own, such as DNS lookups beside flows.

    They have the feed's entity, time, ids and `destination.port`, unless they give their own.
    """

    unwrap: Names = ()
    """Keys under which a message holds the record, and no other object."""
    columns: tuple[str, ...] = ()
    """As a feed's, but a row must fit each column that is given as `name=EXPRESSION`."""
    time: Joined = ()
    entity: Joined = ()
    one_way: bool | Condition = False
    fields: dict[str, Role | Field | Ways] = {}

    def __post_init__(self) -> None:
        if not self.is_partial:
            raise ValueError("give `only`, `skip` or `needs`, by which these records are told")
        try:
            for column in " ".join(self.columns).split():
                re.compile(column.partition("=")[2])
        except re.error as error:
            raise ValueError(f"`columns` has {column}, no regular expression: {error}") from None


class Feed(Selection, frozen=True):
    subject: str | None = None
    """Which features are worked out for each entity."""

    framing: Literal["json", "zeek", "influx", "opcua", "goflow2", "sparkplug"] = "json"
    """What is read besides plain JSON."""
    unwrap: Names = ()
    """Keys under which a message holds its record, or a list of them."""
    unwrap_text: Names = ()
    """Keys under which a log shipper puts the line that it has read."""
    columns: tuple[str, ...] = ()
    """For Zeek TSV with no header: the layouts, each as names with spaces between them."""

    lists: tuple[str, ...] = ()
    """Lists in JSON that are read as text with commas. One of objects gives a text for each key."""

    records: dict[str, RecordType] = {}
    """Further types of record. A record is of the first that fits, if it is not the feed's own."""
    type: Names = ()
    """The name under which a record that is not selected is counted."""
    also: Literal["ecs"] | None = None
    """The preset that reads its own records, where they lack this feed's entity."""

    time: Joined = ()
    """By default `timestamp`, or else a field whose name and value are a time's."""
    time_plus: str = ""
    """A number among `fields`: seconds to add, as from a flow's start to its end."""
    entity: Joined = ()
    places: Names = ()
    """Ids that tell apart machines of one name, the widest first."""
    kind: Names = ()
    one_way: bool | Condition = False
    """Each record, or each such record, may begin at the server, so replies are turned round."""
    tcp_flags: Names = ()
    """Those that the source sent. A SYN and never an ACK is `failed`."""
    icmp_type: Names = ()
    """Where ICMP's type may be, alone or as 256 times it plus the code. It tells replies."""
    sampled: Condition = {}
    """The records that stand for a sample of the packets, where that is not known."""

    producer: Literal["telegraf"] | None = None
    """Whose conventions for tags and fields to follow."""
    readings: str = ""
    """The fields that hold readings. What stands before the `*` is cut from their names."""
    tag: Names = ()
    value: Names = ()
    machine_in_tag: str = ""
    """A regular expression whose two groups are the machine and the rest of a tag's name."""
    quality: Names = ()
    quality_codes: Literal["opc", "aveva"] | None = None
    """Good is 192 in OPC DA and 0 in AVEVA Historian. By default OPC's, unless a file shows not."""
    status: Names = ()
    """As in OPC UA, where 0 is good."""
    bad_values: tuple[str | int, ...] = ()
    by_exception: bool = False
    """Whether a tag that is not sent is known to be unchanged, for however long."""

    fields: dict[str, Role | Field | Ways] = {}
    others: Literal["recognised", "ignored"] = "recognised"

    def __post_init__(self) -> None:
        try:
            if self.machine_in_tag and re.compile(self.machine_in_tag).groups != 2:
                raise ValueError("machine_in_tag needs two groups: the machine, then the tag")
        except re.error as error:
            raise ValueError(f"machine_in_tag is not a regular expression: {error}") from None
        if self.readings and self.readings.find("*") != len(self.readings) - 1:
            raise ValueError('readings must end in its only *, as "fields.*" does')
        if self.time_plus and self.role(self.time_plus) != "number":
            raise ValueError(f"time_plus is {self.time_plus!r}, which is no number under [fields]")
        if unknown := [name for name in listed(self.places) if self.role(name) != "id"]:
            raise ValueError(f"places has {unknown[0]!r}, which is no id under [fields]")
        if self.tag and not (self.value or self.readings):
            raise ValueError("a tag needs a value: name the field that holds it")
        if self.value and not self.tag:
            raise ValueError("a value needs a tag: name the field that holds it")
        if self.subject == "hosts" and not self.entity:
            raise ValueError('subject = "hosts" needs an entity')
        for name, ways in self.derived().items():
            if "*" in name:
                raise ValueError(f"fields.{name} stands for many fields, so it takes only a role")
            if len({way.role for way in ways}) > 1:
                raise ValueError(f"fields.{name} has more than one role")
        for name in self.records:
            self.of_type(name)

    @property
    def has_births(self) -> bool:
        """Whether a message can be read only after earlier ones, and with its key or headers."""
        return self.framing == "sparkplug"

    def of_type(self, name: str) -> "Feed":
        """The feed that reads one of the further types of record."""
        own = self.records[name]
        shared = {
            field: way
            for field, way in self.fields.items()
            if field == "destination.port" or self.role(field) == "id"
        }
        return Feed(
            only=own.only,
            skip=own.skip,
            needs=own.needs,
            subject=self.subject,
            time=own.time or self.time,
            entity=own.entity or self.entity,
            one_way=own.one_way,
            fields=shared | own.fields,
            others="ignored",
        )

    def without_records(self) -> "Feed":
        """The same feed, reading its own records alone."""
        return msgspec.structs.replace(self, records={})

    def derived(self) -> dict[str, Ways]:
        """The fields that are renamed or worked out."""
        return {
            name: (field,) if isinstance(field, Field) else field
            for name, field in self.fields.items()
            if not isinstance(field, str)
        }

    def role(self, name: str) -> Role | None:
        """The role given to a field: by its own name, else by the first pattern that fits."""
        fitting = [pattern for pattern in self.fields if matches(pattern, name)]
        if not fitting:
            return None
        field = self.fields[min(fitting, key=lambda pattern: fold(pattern) != fold(name))]
        if isinstance(field, str):
            return field
        return field.role if isinstance(field, Field) else field[0].role

    def is_counter(self, name: str) -> bool:
        """Whether a field only counts up, so that its rate is what matters."""
        return self.role(name) == "counter"
