"""The ranked hosts, each with what ties it to the known ones."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.text import listed, printable
from hyperwatch.tools.hunting.graph import HostGraph

_MOST_LISTED = 10
_MOST_SHOWN = 2


class SharedPeer(msgspec.Struct, frozen=True):
    host: str
    known: int
    """How many known hosts have it as a peer."""
    peers: int
    """How many hosts do in all."""


class Lead(msgspec.Struct, frozen=True):
    rank: int
    host: str
    score: float
    flows_out: int
    flows_in: int
    peers: int
    known_peers: list[str]
    """The known hosts with which it has flows of its own."""
    shared_peer_count: int
    shared_peers: list[SharedPeer]
    """The most telling first."""


def leads(
    graph: HostGraph, known: NDArray[np.int64], scores: NDArray[np.float64], top: int | None
) -> Iterator[Lead]:
    """Yield the `top` hosts that are not known, best first. Equal scores share a rank."""
    is_known = np.isin(np.arange(len(graph.hosts)), known)
    with_known = graph.peers @ is_known.astype(np.float64)
    # A peer tells much if many of the known hosts talk to it, and few others do.
    telling = with_known**2 / graph.degrees
    sent, received = graph.flows.sum(axis=1), graph.flows.sum(axis=0)
    scores = scores.round(12)  # Equal hosts must not be parted by the order of a sum.
    order = np.argsort(-scores, kind="stable")
    rank, last = 0, None
    for place, host in enumerate(order[~is_known[order]][:top].tolist(), 1):
        rank, last = rank if scores[host] == last else place, scores[host]
        peers = graph.peers.indices[graph.peers.indptr[host] : graph.peers.indptr[host + 1]]
        shared = peers[with_known[peers] > 0]
        best = shared[np.lexsort((shared, -telling[shared]))[:_MOST_LISTED]]
        yield Lead(
            rank,
            graph.hosts[host],
            float(scores[host]),
            int(sent[host]),
            int(received[host]),
            len(peers),
            sorted(graph.hosts[peer] for peer in peers[is_known[peers]]),
            len(shared),
            [SharedPeer(graph.hosts[p], int(with_known[p]), int(graph.degrees[p])) for p in best],
        )


def table(found: Sequence[Lead]) -> Iterator[str]:
    """Lay out leads for a terminal."""
    rows = [["rank", "host", "score", "flows out", "flows in", "peers", "shared", "evidence"]]
    for lead in found:
        counts = lead.flows_out, lead.flows_in, lead.peers, lead.shared_peer_count
        name, sizes = printable(lead.host), [f"{count:,}" for count in counts]
        rows.append([str(lead.rank), name, f"{lead.score:.3f}", *sizes, _evidence(lead)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for rank, host, *numbers, evidence in rows:
        cells = [rank.rjust(widths[0]), host.ljust(widths[1])]
        yield "  ".join([*cells, *map(str.rjust, numbers, widths[2:]), evidence])


def _evidence(lead: Lead) -> str:
    parts = []
    if lead.known_peers:
        parts.append(f"talks with known {listed(lead.known_peers, _MOST_SHOWN)}")
    if shown := lead.shared_peers[:_MOST_SHOWN]:
        peers = (f"{peer.host} ({peer.known} known of {peer.peers:,})" for peer in shown)
        parts.append(f"shares {', '.join(peers)}")
    return printable("; ".join(parts)) or "no peer in common"
