"""`hyperwatch rekey`."""

from typing import Annotated

import typer

from hyperwatch.cli.options import Brokers, ConfigFile, FeedName, Start, Topic


def rekey(
    brokers: Brokers = None,
    topic: Topic = None,
    feed: FeedName = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="The topic to write; by default TOPIC.keyed.")
    ] = None,
    partitions: Annotated[
        int | None, typer.Option(min=1, help="Of that topic; by default as many as TOPIC has.")
    ] = None,
    start: Annotated[
        Start | None,
        typer.Option("--from", help="Where the first run begins; by default earliest."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Copy a topic, keyed by host or machine, exactly once."""
    import signal
    import threading

    from hyperwatch.config import load_config
    from hyperwatch.runtime.daemon.status import log_to_stderr
    from hyperwatch.runtime.rekey import Rekeyer

    flags = {"kafka.brokers": brokers, "kafka.topic": topic, "kafka.from": start and start.value}
    settings = load_config(config, {**flags, "input.feed": feed})
    log_to_stderr()
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        # From a thread, since the signal may come while this one holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    Rekeyer.alone(settings, to or f"{settings.kafka.topic}.keyed", partitions).run(stop)
