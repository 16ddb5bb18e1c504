"""Kafka, two workers, delivery, Prometheus and Alertmanager, all at once."""

import json
import math
import re
import time
from contextlib import ExitStack

import pytest
import yaml

from tests.daemon.harness import EPOCH, ROOT, Daemon, free_port, make_events, wait_for
from tests.operations.services import DEPLOY, Deliver, alertmanager, get, prometheus, promtool

CONFIG = "[daemon]\nsnapshot_events = 1000\n[episodes]\nquiet_seconds = 100"


def panel_queries():
    variables = {"$topic": "stack", "$__rate_interval": "5m", "$__range": "1h"}
    return [
        re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
        for path in (DEPLOY / "grafana/dashboards").glob("*.json")
        for panel in json.loads(path.read_text())["panels"]
        for target in panel["targets"]
    ]


def test_a_fault_pages_and_resolves_and_every_panel_has_data(broker, hook, tmp_path):
    def events(count, start=0, **options):
        """The feed ends at the present."""
        for event in map(json.loads, make_events(count, start=start, **options)):
            yield json.dumps(event | {"timestamp": event["timestamp"] - EPOCH + began})

    def query(expression):
        found = get(ports["prometheus"], "/api/v1/query", query=expression)["data"]["result"]
        return [value for each in found if math.isfinite(value := float(each["value"][1]))]

    def notified(status):
        alerts = [alert for body in hook.bodies for alert in body["alerts"]]
        return [a for a in alerts if a["status"] == status and a["labels"]["record"] == opened]

    began, opened = int(time.time()) - 2000, "stack:1:1500/open"
    ports = {"alertmanager": free_port(), "prometheus": free_port()}
    broker.create("stack", 2)
    with ExitStack() as stack:
        place, flags = (broker.address, "stack", tmp_path), ["--alertmanager"]
        flags.append(f"http://127.0.0.1:{ports['alertmanager']}")
        stack.enter_context(alertmanager(tmp_path, ports["alertmanager"], hook))
        daemon = stack.enter_context(Daemon(*place, "--workers", "2", config=CONFIG))
        deliver = stack.enter_context(Deliver(*place, *flags, config="[delivery]\nhold_seconds=2"))
        for name, each in {"daemon": daemon, "deliver": deliver}.items():
            ports[name] = each.wait(lambda e=each: re.search(r"http://[\d.]+:(\d+)", e.log))[1]
        stack.enter_context(prometheus(tmp_path, ports["prometheus"], ports))
        daemon.wait(lambda: query("hyperwatch_partitions") == [1, 1], pause=0.3)

        broker.produce("stack", [*events(1200), b"not JSON"], partition=0)
        broker.produce("stack", events(1520, faults=[1500], seed=1), partition=1)
        (page, *_) = deliver.wait(lambda: notified("firing"))
        assert page["labels"]["alertname"] == "HyperwatchAnomaly"
        assert "f0 is" in page["annotations"]["summary"]
        active = get(ports["alertmanager"], "/api/v2/alerts")
        assert opened in [alert["labels"]["record"] for alert in active]
        assert not notified("resolved")
        wait_for(
            lambda: query('sum(hyperwatch_open_findings{finding="anomaly"})') == [1], pause=0.3
        )
        assert query("sum(hyperwatch_open_findings)") == [1]
        assert query("sum(hyperwatch_followed_trends)") >= [1]

        broker.produce("stack", events(480, start=1520), partition=1)
        deliver.wait(lambda: notified("resolved"))
        verdict = json.dumps({"alert": opened, "verdict": "anomalous", "by": "test"})
        broker.produce("stack.labels", [verdict, verdict])

        # Both workers learn the verdict, twice, and it counts once.
        wait_for(lambda: query("sum(hyperwatch_episodes_judged_anomalous)") == [1], pause=0.3)
        wait_for(lambda: query("sum(hyperwatch_verdicts_learned_total)") == [2], pause=0.3)
        assert query("sum(hyperwatch_events_total)") == [3200]
        assert query("sum(hyperwatch_probability_count)") == [1200]
        assert query("sum(hyperwatch_latency_seconds_count)") == [3201]
        assert query("sum(hyperwatch_models_warming_up)") == [0]
        opens = [a for a in broker.read_json("stack.alerts") if a["event"]["action"] == "open"]
        loss = sum(alert["hyperwatch"]["expected_loss"] for alert in opens)
        assert query("sum(hyperwatch_expected_loss_total)") == [pytest.approx(loss)]

        assert query("sum(hyperwatch_lost_trend_pieces_total)") == [0]

        assert len(panel_queries()) > 30
        assert [each for each in panel_queries() if not query(each)] == []
        (group,) = get(ports["prometheus"], "/api/v1/rules")["data"]["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        (group,) = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
        for name in {n for r in group["rules"] for n in re.findall(r"hyperwatch_\w+", r["expr"])}:
            assert query(name), name

        manual = (ROOT / "docs/operations.md").read_text()
        for each in daemon, deliver:
            promtool("check", "metrics", text=(text := each.get("/metrics")[1]))
            for name in re.findall(r"# TYPE hyperwatch_(?!process_)(\w+)", text):
                assert re.search(rf"`{name}[`{{]", manual), name
            each.stop()
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert {line.get("hyperwatch.worker") for line in lines} == {None, 0, 1}
    assert len(lines) < 20
