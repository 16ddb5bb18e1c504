"""Client properties, secrets, and SASL/SCRAM over TLS with the ACLs that the docs list."""

import subprocess

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from hyperwatch.config import Config
from hyperwatch.config.daemon import KafkaSettings
from hyperwatch_connectors.kafka.cluster import Cluster, PropertyError
from tests.daemon.harness import HYPERWATCH, make_events, undisturbed
from tests.daemon.test_repartition import flows, scatter

PASSWORD = "correct-horse-battery"
CONFIG = """
[kafka.properties]
security.protocol = "SASL_SSL"
"sasl.mechanism" = "SCRAM-SHA-512"
sasl.username = "{user}"
sasl.password = "{password}"
ssl.ca.location = "{certificate}"
"""


def allow(broker, user, kind, name, *operations, pattern="LITERAL", ruling="ALLOW"):
    rules = [AclBinding(kind, name, pattern, f"User:{user}", "*", o, ruling) for o in operations]
    for created in broker.admin.create_acls(rules).values():
        created.result()


@pytest.fixture
def login(broker, topic):
    """Make a user named like the topic, and return a config for some spelling of a password."""
    info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion(topic, info, PASSWORD.encode())
    broker.admin.alter_user_scram_credentials([user])[topic].result()
    return lambda password: CONFIG.format(
        user=topic, password=password, certificate=broker.tls.certificate
    )


def test_scram_over_tls_with_the_least_acls(broker, topic, start, login, tmp_path):
    broker.create(topic)
    broker.produce(topic, make_events(2000, faults=[1500]))
    allow(broker, topic, "TOPIC", topic, "READ")
    allow(broker, topic, "TOPIC", f"{topic}.", "READ", "WRITE", pattern="PREFIXED")
    allow(broker, topic, "TOPIC", f"{topic}.", "DESCRIBE_CONFIGS", pattern="PREFIXED")
    allow(broker, topic, "TOPIC", f"{topic}.trends", "CREATE", ruling="DENY")
    (tmp_path / "secret").write_text(PASSWORD + "\n")
    config = login(f"${{file:{tmp_path / 'secret'}}}")
    daemon = start(address=broker.tls.address, config=config)
    daemon.wait_log(
        f"--create --topic {topic}.state --partitions 1 --config cleanup.policy=compact"
    )

    allow(broker, topic, "TOPIC", f"{topic}.", "CREATE", pattern="PREFIXED")
    daemon.wait_log("cannot start transactions")
    allow(broker, topic, "TRANSACTIONAL_ID", f"hyperwatch.{topic}.", "WRITE", pattern="PREFIXED")
    daemon.wait_log("Group authorization failed (an ACL is missing)")
    allow(broker, topic, "GROUP", f"hyperwatch.{topic}", "READ")
    daemon.wait_metric("events_total", 2000)
    assert "until then the console shows no trends" in daemon.log
    assert broker.read(f"{topic}.alerts")

    (tmp_path / "label.toml").write_text(config)
    flags = ["--brokers", broker.tls.address, "--config", tmp_path / "label.toml"]
    subprocess.run([*HYPERWATCH, "label", "normal", "--event", f"{topic}:0:7", *flags], check=True)
    daemon.wait_metric("verdicts_learned_total", 1)
    daemon.stop()
    assert PASSWORD not in daemon.log


def test_a_refused_write_replays_nothing_and_trends_hold_up_no_alert(broker, topic, start, login):
    events = make_events(4000, faults=[1500, 3000])
    broker.create(topic)
    broker.produce(topic, events[:1200])
    allow(broker, topic, "TOPIC", topic, "READ", "CREATE", "DESCRIBE_CONFIGS", pattern="PREFIXED")
    allow(broker, topic, "TOPIC", f"{topic}.state", "WRITE")
    allow(broker, topic, "TOPIC", f"{topic}.rejects", "WRITE")
    allow(broker, topic, "TRANSACTIONAL_ID", f"hyperwatch.{topic}.", "WRITE", pattern="PREFIXED")
    allow(broker, topic, "GROUP", f"hyperwatch.{topic}", "READ")
    daemon = start(address=broker.tls.address, config=login(PASSWORD))
    daemon.wait(lambda: daemon.metric("events_total") or daemon.metric("aborts_total"))
    broker.produce(topic, events[1200:])
    daemon.wait(lambda: daemon.metric("aborts_total") >= 2)
    assert "an ACL is missing" in daemon.log

    allow(broker, topic, "TOPIC", f"{topic}.alerts", "WRITE")
    daemon.wait_metric("events_total", 4000)
    daemon.wait_log(f"cannot write to {topic}.trends")
    daemon.wait(lambda: daemon.metric("lost_trend_pieces_total"))
    assert broker.read_json(f"{topic}.alerts") == undisturbed(Config(), f"{topic}:0", events)
    assert (daemon.metric("restore_seconds_count"), daemon.metric("replayed_events_total")) == (
        1,
        0,
    )


def test_flows_are_repartitioned_with_the_same_acls(broker, topic, start, login):
    broker.create(topic, 2)
    scatter(broker, topic, flows(range(100)))
    allow(broker, topic, "TOPIC", topic, "READ")
    allow(
        broker, topic, "TOPIC", f"{topic}.", "READ", "WRITE", "DESCRIBE_CONFIGS", pattern="PREFIXED"
    )
    allow(broker, topic, "TRANSACTIONAL_ID", f"hyperwatch.{topic}.", "WRITE", pattern="PREFIXED")
    allow(broker, topic, "GROUP", f"hyperwatch.{topic}", "READ")
    daemon = start("--feed", "zeek", address=broker.tls.address, config=login(PASSWORD))
    daemon.wait_log(f"--create --topic {topic}.repartition --partitions 2")
    assert "an ACL is missing" in daemon.get("/readyz")[1]
    allow(broker, topic, "TOPIC", f"{topic}.", "CREATE", pattern="PREFIXED")
    daemon.wait_metric("events_total", 100)
    assert "gets the cluster's default retention" in daemon.log


def test_a_wrong_password_is_explained_and_not_shown(broker, start, login):
    secret = {"KAFKA_PASSWORD": "wrong-horse"}
    daemon = start(address=broker.tls.address, config=login("${env:KAFKA_PASSWORD}"), env=secret)
    daemon.wait_log("Authentication failed")
    assert "wrong-horse" not in daemon.log + daemon.get("/readyz")[1]


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"sasl": {"password": "${env:NO_SUCH_VARIABLE}"}}, "NO_SUCH_VARIABLE is not set"),
        ({"sasl.password": "${file:no-such-file}"}, "no-such-file: No such file"),
        ({"sasl.pasword": PASSWORD}, 'No such configuration property: "sasl.pasword"'),
        ({"security.protocol": "${env:SECRET}"}, r'Invalid value "\*\*\*"'),
        ({"enable.auto.commit": True}, "cannot hold enable.auto.commit"),
        ({"transaction.timeout.ms": "soon"}, "transaction.timeout.ms"),
        ({"debug": ["all"]}, "debug must be a text or a number"),
    ],
)
def test_a_bad_property_is_named_without_its_secret(properties, message, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    with pytest.raises(PropertyError, match=message) as raised:
        Cluster("", properties).client(Producer, {}, {})
    assert PASSWORD not in str(raised.value)


def test_settings_do_not_print_their_properties():
    assert PASSWORD not in repr(KafkaSettings(properties={"sasl.password": PASSWORD}))
