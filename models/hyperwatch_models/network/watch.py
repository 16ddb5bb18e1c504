"""Takes each flow to the gauges of its source, its target and the two together.

A flow gives at most one piece of evidence, so that a scan is not also a flood and a surge.
"""

from typing import NamedTuple

import numpy as np

from hyperwatch_models.network import beacons, gauges, halves
from hyperwatch_models.network.gauges import SETTLING
from hyperwatch_models.network.priors import FLOORS, MOST_EXCESS, NOTABLE, PAGING, SLOPES
from hyperwatch_models.network.state import (
    BARE,
    EMPTY,
    EVIDENCE,
    MINUTE,
    SCALES,
    Direction,
    Places,
    Role,
    Signal,
    Tables,
    Traffic,
    find,
    join,
)
from hyperwatch_models.signals.state import HOUR, Record, Records
from hyperwatch_models.stream.kernel import bare_kernel, helper

LEAST_EXCESS = 1 / 3
LOGIN_BYTES, LOGIN_SECONDS = 20_000, MINUTE
"""An attempt to log in is smaller and shorter."""
ATTEMPT, FIRST_CONTACT = (0.0, 1.0, 0.25, 0.0), (0.05, 1.0, 0.5, 0.0)
"""What each counts for, by the service's role."""
CHATTY = 0.2
"""What a lookup or the like counts for in a flood, and a session of a new size as an attempt."""
BULK, LARGE_SHARE = 20, 0.01
"""A transfer is no news up to so many times the size that this share of its port's flows pass."""
RARE_PORT, STRANDED = 2.5, 4
"""What a port of no other use adds to a transfer's log odds; the clients that make an outage."""
ODD = 0.2
"""The probability from the model of events above which a flow counts as odd."""
AFTERMATH = 10 * MINUTE
"""For so long after a named finding, it explains whatever else is odd about its source."""


class _Context(NamedTuple):
    """A flow, and what is known of its parts."""

    tables: Tables
    position: int
    flow: Record
    out: Record
    contact: Record
    service: Record
    port: Record


def watch(memory: Traffic, flows: Records) -> Records:
    """Take in `FLOW` records, and return an `EVIDENCE` record for each."""
    out = np.zeros(len(flows), EVIDENCE)
    _watch(memory.tables, memory.seen, flows, out)
    memory.seen += len(flows)
    return out


@bare_kernel
def _watch(tables: Tables, seen: int, flows: Records, out: Records) -> None:
    for i in range(len(flows)):
        flow, position, now = flows[i], seen + i, flows[i].now
        out[i].signal, out[i].score = -1, -np.inf
        if not (flow.judges_source or flow.judges_target):
            continue
        service_code = join(flow.target, flow.port)
        port = find(tables.services, join(flow.direction, flow.port), position, now)
        service = find(tables.services, service_code, position, now)
        contact = find(tables.contacts, join(flow.source, service_code), position, now)
        port.callers += service.is_new
        service.callers += contact.is_new
        context = _Context(tables, position, flow, out[i], contact, service, port)
        is_call, net = _follow_connection(tables.connections, position, flow, contact)
        if is_call:
            _count_calls(context, np.inf if contact.is_new else now - contact.time)
            contact.time = now
        _weigh_transfers(context, net)
        if is_call:
            _weigh_rhythm(context)
            _weigh_source(context)
        out[i].callers = service.callers
        if not (flow.judges_source if _is_of_source(out[i].signal) else flow.judges_target):
            out[i].signal = -1


@helper
def _is_of_source(signal: int) -> bool:
    """Whether it takes all flows of a source to see this, and not all flows to a target."""
    return signal in (Signal.SCAN.value, Signal.GUESSING.value) or signal > Signal.BEACON.value


@helper
def _follow_connection(
    connections: Places, position: int, flow: Record, contact: Record
) -> tuple[bool, tuple[float, float]]:
    """Return whether a record is neither a reply nor a later piece, and its net bytes each way."""
    sent, received = beacons.known(flow.sent), beacons.known(flow.received)
    is_call = not (flow.is_one_way and np.isnan(flow.sent))
    if not (is_call or flow.may_continue):
        beacons.note_reply(contact, received)
    net = sent - received, received - sent  # A video call sends as much as it gets.
    is_half = flow.is_one_way and sent + received > LOGIN_BYTES
    if is_half or (is_call and flow.may_continue):
        connection = find(connections, flow.connection, position, flow.now)
        if is_half:
            net = halves.net(connection, flow)
        if is_call:
            is_call = not (flow.may_continue and connection.was_called)
            connection.was_called = True
    return is_call, net


@helper
def _count_calls(context: _Context, pause: float) -> None:
    """Count a flow towards outages, floods, scans and guessing. `pause` is since its like."""
    flow, contact = context.flow, context.contact
    is_bare = np.isnan(flow.received) and 0 < flow.sent <= BARE
    is_empty = (flow.sent + flow.received <= EMPTY or is_bare) and not flow.has_protocol
    is_probe = is_empty or (flow.has_failed and not flow.has_protocol and not flow.sent > EMPTY)
    _weigh_outage(context)
    if pause > MINUTE:
        _weigh(context, Signal.CROWD.value, join(flow.target, flow.port), 1.0, 0.0, 0.0)
    if pause > HOUR and is_probe:
        _weigh(context, Signal.SCAN.value, flow.source, 1.0, 0.0, 0.0)
    is_brief = not (flow.sent > LOGIN_BYTES or flow.received > LOGIN_BYTES)
    if ATTEMPT[flow.role] and is_brief and not (is_probe or flow.duration > LOGIN_SECONDS):
        is_repeat = beacons.is_same_size(contact, flow) or not contact.calls
        attempt = ATTEMPT[flow.role] * (1.0 if is_repeat else CHATTY)
        _weigh(context, Signal.GUESSING.value, join(flow.source, flow.port), attempt, 0.0, 0.0)
    if pause < MINUTE:
        if is_probe and flow.has_failed:  # A healthy client backs off.
            code = join(flow.source, join(flow.target, flow.port))
            _weigh(context, Signal.UNANSWERED.value, code, 1.0, 0.0, 0.0)
        pair, amount = join(flow.source, flow.target), _weight(flow)
        _weigh(context, Signal.FLOOD.value, pair, amount, 0.0, 0.0)


@helper
def _weigh_outage(context: _Context) -> None:
    """Count the clients that a service has failed since it last answered one."""
    flow, contact, service = context.flow, context.contact, context.service
    if not flow.has_failed:
        contact.was_answered, service.stranded = True, 0.0
    elif contact.was_answered:
        contact.was_answered = False
        service.stranded += 1
    if service.stranded > STRANDED / 2:
        excess = min(service.stranded / STRANDED, MOST_EXCESS)
        is_ours = flow.direction != Direction.OUTBOUND.value
        score = PAGING + (2.0 * np.log(excess) if is_ours else np.log(excess) - 1)
        if _offer(context.out, Signal.UNREACHABLE.value, score):
            context.out.size = context.out.hourly = service.stranded


@helper
def _weigh_transfers(context: _Context, net: tuple[float, float]) -> None:
    """Weigh the bytes that go one way against this pair's past, and the port's."""
    flow, port, callers = context.flow, context.port, context.service.callers
    for way in range(2):
        size, amount = flow.received if way else flow.sent, net[way]
        if amount > LOGIN_BYTES:
            odds = 0.0
            if flow.direction == Direction.OUTBOUND.value:
                odds = RARE_PORT / max(port.callers, 1.0) - np.log(max(callers, 1.0)) / 2
            pair, least = join(flow.source, flow.target), BULK * port.large[way]
            _weigh(context, Signal.UPLOAD.value + way, pair, amount, least, odds)
        if not size > 0 or context.out.signal == Signal.UPLOAD.value + way:
            continue
        step = 0.25 * ((size > port.large[way]) - LARGE_SHARE)  # A running quantile.
        port.large[way] = max(port.large[way], EMPTY) * np.exp(step)


@helper
def _weigh_rhythm(context: _Context) -> None:
    flow, contact, out = context.flow, context.contact, context.out
    if not beacons.follow(contact, flow):
        return
    if flow.role == Role.SHELL.value and flow.direction != Direction.OUTBOUND.value:
        return  # That is guessing, or nothing.
    score = beacons.log_odds(contact, context.service, context.port, flow)
    if score > NOTABLE and _offer(out, Signal.BEACON.value, score):
        out.size, out.seconds = contact.calls, np.exp(contact.log_period)
        out.jitter, out.sent, out.received = contact.jitter, contact.sent[0], contact.received[0]
        out.hourly = out.sent + EMPTY


@helper
def _weigh_source(context: _Context) -> None:
    """Weigh what is only unlike a source's past, unless a named finding explains it."""
    flow, tables = context.flow, context.tables
    if not flow.judges_source or (flow.direction == Direction.INBOUND.value and flow.has_failed):
        return
    source = find(tables.sources, flow.source, context.position, flow.now)
    if context.out.signal >= 0:
        if context.out.signal != Signal.BEACON.value:
            source.explained_until = flow.now + AFTERMATH
        return
    if flow.now < source.explained_until:
        return
    if context.contact.is_new and not flow.has_failed and flow.now > SETTLING:
        rarity = FIRST_CONTACT[flow.role] / max(context.service.callers, 1.0)
        experience = np.log(min(flow.now / (2 * HOUR), 1.0))
        _weigh(context, Signal.FIRST_CONTACT.value, flow.source, rarity, 0.0, experience)
    _weigh(context, Signal.SURGE.value, flow.source, _weight(flow), 0.0, 0.0)
    # Keep-alives are one connection, and what failed counts towards scans and outages.
    if flow.oddness > ODD and not (flow.is_midstream or flow.has_failed):
        _weigh(context, Signal.ANOMALY.value, join(flow.source, flow.port), 1.0, 0.0, 0.0)


@helper
def _weight(flow: Record) -> float:
    return CHATTY if flow.role == Role.UPKEEP.value else 1.0


@bare_kernel
def _weigh(
    context: _Context, signal: int, code: int, amount: float, least: float, odds: float
) -> None:
    """Add to the gauge of a signal and a key. `least` raises its limit, and `odds` its score."""
    flow, out = context.flow, context.out
    floors = FLOORS[signal, flow.direction]
    if not amount or floors[1] == np.inf:
        return
    code = join(3 * signal + flow.direction, code)
    gauge = find(context.tables.gauges, code, context.position, flow.now)
    gauges.count(gauge, flow.now, amount, floors)
    excess, scale = gauges.excess(gauge, floors, least)
    gauge.was_high |= excess > 1
    if excess < LEAST_EXCESS:
        return
    if gauge.born <= SETTLING and flow.now < HOUR and _may_be_its_job(signal, flow):
        return
    score = PAGING + odds + SLOPES[signal, flow.direction] * np.log(min(excess, MOST_EXCESS))
    if _offer(out, signal, score):
        out.size, out.hourly = gauge.level[scale], gauge.level[1]
        out.usual, out.seconds = gauge.usual[scale], SCALES[scale]


@helper
def _may_be_its_job(signal: int, flow: Record) -> bool:
    """Whether this is everyday work for a gateway, a busy server or a database's client."""
    is_program = flow.role == Role.ACCOUNT.value and flow.direction == Direction.LATERAL.value
    is_relative = signal in (Signal.CROWD.value, Signal.SURGE.value)
    return is_relative or (is_program and signal != Signal.SCAN.value)


@helper
def _offer(out: Record, signal: int, score: float) -> bool:
    """Keep the first signal that would page, or else the strongest. Return whether this is it."""
    if out.score > PAGING or score <= out.score:
        return False
    out.signal, out.score = signal, score
    return True
