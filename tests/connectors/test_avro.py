import base64

import pytest

from hyperwatch_connectors.errors import Reason, RegistryAway
from hyperwatch_connectors.framings import registry as framing
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import NEW_YEAR, decode, rows
from tests.connectors.registry import avro, framed


def test_avro_and_json_are_read_side_by_side_and_each_schema_is_fetched_once(registry):
    messages = [avro(0.1, raw=b"\xff"), avro(None), framed(2, b'{"amps": 2}'), {"amps": 3}] * 2
    decoded = decode(*messages, registry=registry.url)
    assert rows(decoded.events)[:4] == [
        {"amps": 0.1, "extra.raw": "ff"},
        {},
        {"amps": 2},
        {"amps": 3},
    ]
    assert decoded.events.times[0] == NEW_YEAR
    assert len(registry.logins) == 2


@pytest.mark.parametrize(
    ("message", "reason", "words"),
    [
        (framed(3, b"\0\x08\x01"), Reason.UNSUPPORTED_FORMAT, "Protobuf"),
        (framed(9, b"\0"), Reason.MALFORMED, "no schema 9"),
        (avro(1.0)[:-3], Reason.MALFORMED, "does not fit"),
        (b"\0\0", Reason.MALFORMED, "schema id"),
    ],
)
def test_a_bad_message_is_set_aside(registry, message, reason, words):
    decoded = decode(message, avro(1.0), registry=registry.url)
    [reject] = decoded.rejects
    assert (reject.reason, len(decoded.events)) == (reason, 1)
    assert words in reject.detail


@pytest.mark.parametrize("failure", [401, 404, 503, "hang up"])
def test_an_outage_gives_nothing_and_the_batch_is_read_whole_afterwards(
    registry, monkeypatch, failure
):
    monkeypatch.setattr(framing, "_RETRY_SECONDS", 0)
    decoder = Decoder(InputSettings(registry=registry.url.replace("//", "//me:hunter2@")))
    batch = [b'{"amps": 1}', avro(2.0)], [0, 1]
    registry.failure = failure
    with pytest.raises(RegistryAway, match=registry.url) as raised:
        next(decoder.decode_runs(*batch))
    assert "hunter2" not in str(raised.value)
    registry.failure = None
    assert rows(next(decoder.decode_runs(*batch)).events) == [{"amps": 1}, {"amps": 2}]
    registry.failure = failure  # A schema that is known needs no registry.
    assert len(next(decoder.decode_runs(*batch)).events) == 2


def test_a_login_from_the_environment(registry, monkeypatch):
    monkeypatch.setenv("REGISTRY_LOGIN", "me:hunter2")
    properties = {"basic.auth.user.info": "${env:REGISTRY_LOGIN}"}
    decode(avro(1.0), registry=registry.url, registry_properties=properties)
    assert registry.logins == ["Basic " + base64.b64encode(b"me:hunter2").decode()]
