"""A silent feed, a mute and the budget on a real broker."""

import time

from tests.daemon.harness import make_events

SILENCE_SECONDS = 12
CONFIG = f"""
[attention]
silence_seconds = {SILENCE_SECONDS}
alerts_per_hour = 0.3

[[attention.mutes]]
name = "works"
field = "f0"
until = 2026-01-02T00:00:00Z
"""


def silences(broker, topic):
    alerts = broker.read_json(f"{topic}.alerts")
    return [a["event"]["action"] for a in alerts if a["hyperwatch"]["rule"] == "feed_silent"]


def test_a_silent_topic_is_one_alert_through_a_crash_and_none_for_an_outage(broker, topic, start):
    broker.create(topic, 3)
    broker.produce(topic, make_events(2500, faults=[1500, 1800, 2100]), partition=1)
    daemon = start(config=CONFIG)
    daemon.wait_metric("events_total", 2500)
    assert daemon.metric("decisions_total") == 2500
    assert daemon.metric("mute_hits_total", mute="works") >= 20
    assert daemon.metric("held_back_total") >= 1
    assert daemon.metric("budget_used_ratio") > 1

    # The first partition never has an event. While another does, the feed is not silent.
    for second in range(SILENCE_SECONDS + 8):
        broker.produce(topic, make_events(1, start=second), partition=2)
        time.sleep(1)
    broker.stop()
    time.sleep(SILENCE_SECONDS)
    broker.start()
    back = time.time()
    daemon.wait_ready()
    daemon.wait(lambda: silences(broker, topic))
    (record,) = [m for m in broker.read(f"{topic}.alerts") if b"feed_silent" in m.value()]
    assert record.timestamp()[1] / 1000 >= back + SILENCE_SECONDS - 2

    daemon.kill()
    daemon = start(config=CONFIG).wait_ready()
    broker.produce(topic, make_events(1, start=2500), partition=1)
    daemon.wait(lambda: len(silences(broker, topic)) > 1)
    assert silences(broker, topic) == ["open", "close"]
    assert "matches nothing" not in daemon.log
    daemon.stop()
