"""Real Prometheus, Alertmanager and `hyperwatch deliver`, and a webhook, all on loopback."""

import json
import os
import shutil
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
import yaml

from tests.daemon.harness import HYPERWATCH, ROOT, Daemon, wait_for

DEPLOY = ROOT / "deploy"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"this needs {names[0]}")


def promtool(*arguments, text=None):
    done = subprocess.run(
        [tool("promtool"), *arguments], input=text, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr


def get(port, path, **query):
    with _DIRECT.open(f"http://127.0.0.1:{port}{path}?{urlencode(query)}", timeout=30) as answer:
        return json.load(answer)


@contextmanager
def _server(command, folder, port, settings, path):
    folder.mkdir(exist_ok=True)
    (folder / "config.yml").write_text(yaml.safe_dump(settings))
    command += ["--config.file=config.yml", f"--web.listen-address=127.0.0.1:{port}"]
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            return get(port, path)

    try:
        wait_for(answers)
        yield
    finally:
        process.kill()
        process.wait()


def alertmanager(folder, port, pager):
    """The shipped settings, with short waits and a webhook for a receiver."""
    settings = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    settings["route"] |= {"group_wait": "200ms", "group_interval": "1s"}
    settings["receivers"][0]["webhook_configs"] = [{"url": pager.url}]
    command = [tool("prometheus-alertmanager", "alertmanager"), "--storage.path=data"]
    command += ["--cluster.listen-address="]
    return _server(command, folder / "alertmanager", port, settings, "/api/v2/status")


def prometheus(folder, port, ports):
    """The shipped settings and rules, with the Compose stack's hosts at their `ports`."""
    settings = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in settings["rule_files"]]
    for job in settings["scrape_configs"] + settings["alerting"]["alertmanagers"]:
        (group,) = job["static_configs"]
        group["targets"] = [f"127.0.0.1:{ports[each.split(':')[0]]}" for each in group["targets"]]
    command = [tool("prometheus"), "--storage.tsdb.path=data"]
    return _server(command, folder / "prometheus", port, settings, "/api/v1/rules")


class Hook(ThreadingHTTPServer):
    """Answers each POST with `status(body)`, and keeps those that it accepts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = lambda body: 200
        self.bodies, self.requests = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status(body)
        self.server.requests.append(self)
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Deliver(Daemon):
    """One `hyperwatch deliver`."""

    def __init__(self, address, topic, folder, *flags, config="", env=None):
        stem = folder / f"deliver-{time.monotonic_ns()}"
        stem.with_suffix(".toml").write_text(config)
        self._log = stem.with_suffix(".log")
        command = [*HYPERWATCH, "deliver", "--brokers", address, "--topic", topic, *flags]
        command += ["--listen", "127.0.0.1:0", "--config", stem.with_suffix(".toml")]
        env = os.environ | {"no_proxy": "127.0.0.1"} | (env or {})
        with self._log.open("w") as output:
            self.process = subprocess.Popen(command, stderr=output, env=env, start_new_session=True)


def record(name, happened, cause=None):
    """Return the alert record with an id such as `7/open`, about an event at that time."""
    first, _, step = name.partition("/")
    action = step.partition("-")[0]
    causes = {"open": "flagged", "update": "grew", "close": "quiet", "review": "uncertain"}
    moment = datetime.fromtimestamp(happened, UTC).isoformat()
    event = {"id": f"t:0:{name}", "kind": "event" if action == "review" else "alert"}
    event |= {"action": action, "sequence": 0, "start": moment, "end": moment}
    details = {"episode": f"t:0:{first}/episode", "cause": cause or causes[action]}
    details |= {"rule": "anomaly", "entity": "P-101", "asset": None, "source": "t:0"}
    details |= {"position": 0, "event_id": f"t:0:{first}", "events": 1, "held_back": 0}
    details |= {"score": 0, "probability": 0.5, "expected_loss": 5, "reasons": [], "nearest": None}
    alert = {
        "@timestamp": moment,
        "message": f"Anomaly on P-101 ({name})",
        "event": event | {"risk_score_norm": 50, "reason": "flow is 70"},
        "rule": {"name": "hyperwatch anomaly"},
        "hyperwatch": details | {"sample_event_ids": [], "examples": []},
    }
    return json.dumps(alert).encode()
