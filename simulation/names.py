"""An office's DNS lookups, TLS and HTTP calls and IDS alerts, and attacks to lay over them."""

import json
from base64 import b32encode
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from random import Random
from string import ascii_lowercase
from typing import Any, NamedTuple
from zlib import crc32

START = 1_767_225_600
HOUR, DAY = 3600, 86_400
RESOLVER, WEB_SERVER = "10.0.0.53", "10.0.0.80"
HOME = "corp.example.com"

_TEXT = (
    "able account air animal answer bank best blue board book bridge bright build care city clear "
    "cloud coast daily data design dream early earth energy family farm field fire first food "
    "forest fresh friend garden glass global green group health heart home house island kitchen "
    "land learn letter light local market media metal money morning motor mountain music nation "
    "news night north ocean office open paper party people photo picture place plant point power "
    "press quick radio river road round school science secure shop silver simple smart sound "
    "south space sport spring star station stone store story street summer table today town trade "
    "travel valley video water weather west window winter wood world"
)
WORDS = _TEXT.split()
_ENDINGS = "com", "com", "com", "net", "org", "de", "co.uk", "io"


class Record(NamedTuple):
    time: float
    """Seconds from `START`."""
    type: str
    client: str
    server: str
    port: int
    ids: dict[str, str]


def client(number: int) -> str:
    return f"10.1.{number // 250}.{number % 250 + 1}"


def address(name: str) -> str:
    """Where a name resolves to."""
    code = crc32(name.encode())
    return f"198.{18 + code % 2}.{code >> 8 & 255}.{code >> 16 & 255}"


def lookup(
    time: float, host: str, name: str, type: str = "A", code: str = "NOERROR", answer: str = ""
) -> Record:
    ids = {"dns.question.name": name, "dns.question.type": type, "dns.response_code": code}
    if type == "A" and code == "NOERROR":
        ids["dns.resolved_ip"] = answer or address(name)
    return Record(time, "dns", host, RESOLVER, 53, ids)


def hello(time: float, host: str, fingerprint: str, name: str = "", to: str = "") -> Record:
    ids = {"tls.client.ja3": fingerprint} | ({"destination.domain": name} if name else {})
    return Record(time, "tls", host, to or address(name), 443, ids)


def request(time: float, host: str, agent: str, name: str, to: str = "") -> Record:
    ids = {"user_agent.original": agent, "destination.domain": name}
    return Record(time, "http", host, to or address(name), 80, ids)


def alert(time: float, source: str, to: str, rule: str, severity: int) -> Record:
    ids = {"rule.id": str(crc32(rule.encode())), "rule.name": rule, "event.severity": str(severity)}
    return Record(time, "alert", source, to, 80, ids)


def merged(*parts: Iterable[Record]) -> list[Record]:
    return sorted(chain(*parts), key=lambda record: record.time)


def tunnel(
    host: str,
    start: float,
    style: str,
    names: int,
    gap: float,
    seed: int = 0,
    domain: str = "relay-net.org",
) -> Iterator[Record]:
    """In the style of "iodine", "dnscat2", an "upload" in A lookups, or a "beacon" of short ids."""
    random = Random(f"{host} {seed}")
    for number in range(names):
        time = start + (number + random.random()) * gap
        if style == "iodine":
            labels = [b32encode(random.randbytes(35)).decode().lower() for _ in range(3)]
            yield lookup(time, host, ".".join([*labels, "t", domain]), "NULL")
        elif style == "dnscat2":
            data = random.randbytes(random.choice([9, 9, 9, 17, 30])).hex()
            yield lookup(time, host, f"{data}.{domain}", random.choice(["TXT", "MX", "CNAME"]))
        elif style == "upload":
            text = " ".join(random.choices(WORDS, k=9)).encode()[:24]
            yield lookup(time, host, f"{number}.{text.hex()}.{domain}", code="NXDOMAIN")
        else:
            name = f"{random.randbytes(5).hex()}.4f1c09e2.cdn.{domain}"
            yield lookup(time, host, name, answer="0.0.0.0")


def generated(
    host: str, start: float, style: str, names: int, gap: float, seed: int = 0, live: float = 0.05
) -> Iterator[Record]:
    """Domains of random "letters", "hex" digits, "syllables" or "words", or "hosted" ones.

    A share of them is `live`. Hosts with one seed ask for the same domains.
    """
    random = Random(seed)
    for number in range(names):
        label = {
            "letters": _letters(random, 8, 16),
            "hosted": _letters(random, 8, 16) + ".ddns",
            "hex": random.randbytes(8).hex(),
            "syllables": "".join(
                random.choice("bdgklmnprstv") + random.choice("aeiou") for _ in range(5)
            ),
            "words": "".join(random.sample(WORDS, 3)),
        }[style]
        code = "NOERROR" if random.random() < live else "NXDOMAIN"
        yield lookup(start + number * gap, host, f"{label}.net", code=code)


def office(seconds: float, seed: int = 0, clients: int = 30, pages: float = 60) -> list[Record]:
    """Desks that open about so many pages a day, with all that looks like an attack and is none."""
    random = Random(seed)
    sites = [_site(random) for _ in range(20_000)]
    desks = (_desk(random, client(number), seconds, sites, pages) for number in range(clients))
    return merged(*desks, _mail_server(random, seconds), _probes(random, seconds))


def _site(random: Random) -> str:
    label = "".join(random.sample(WORDS, 2)) if random.random() < 0.85 else _letters(random, 3, 6)
    return f"{label}.{random.choice(_ENDINGS)}"


def _letters(random: Random, fewest: int, most: int) -> str:
    return "".join(random.choices(ascii_lowercase, k=random.randint(fewest, most)))


def _times(random: Random, seconds: float, a_day: float) -> Iterator[float]:
    time = 0.0
    while (time := time + random.expovariate(a_day / DAY)) < seconds:
        yield time


def _desk(
    random: Random, host: str, seconds: float, sites: list[str], pages: float
) -> Iterator[Record]:
    # Some browsers shuffle their extensions, so that each connection has a new JA3.
    browser, shuffles = f"{random.randrange(3):032x}", random.random() < 0.3
    yield lookup(random.uniform(0, 600), host, f"_ldap._tcp.dc._msdcs.{HOME}", "SRV")
    for time in _times(random, seconds, pages * random.lognormvariate(0, 0.7) / 4):
        for _ in range(random.choice([1, 1, 2, 4, 12])):
            time += random.expovariate(1 / 20)
            name = "www." + sites[int(len(sites) ** random.random()) - 1]
            if random.random() < 0.01:
                yield lookup(time, host, "www." + _site(random), code="NXDOMAIN")
            if random.random() < 0.1:
                yield lookup(time, host, f"{name}.{HOME}", code="NXDOMAIN")
            if random.random() < 0.2:
                name = random.choice(
                    [
                        f"d{random.randbytes(6).hex()}.cloudfront.net",
                        f"{random.randbytes(16).hex()}.frames.advertising.com",
                        f"r{random.randrange(9)}---sn-{_letters(random, 8, 8)}.videocache.com",
                    ]
                )
            yield lookup(time, host, name)
            yield hello(time + 0.1, host, random.randbytes(16).hex() if shuffles else browser, name)
    for time in _times(random, seconds, 3):  # An antivirus asks about files by their hashes.
        for at in range(random.choice([1, 3, 10, 60])):
            name = f"{random.randbytes(16).hex()}.{random.randbytes(8).hex()}.reputation-cloud.net"
            yield lookup(time + at, host, name, "TXT")
    for time in _times(
        random, seconds, 3
    ):  # A browser checks whether the resolver makes answers up.
        for label in (_letters(random, 7, 15) for _ in range(3)):
            for name in label, f"{label}.{HOME}", f"{label}.lan":
                yield lookup(time, host, name, code="NXDOMAIN")
            yield lookup(time, host, f"{label}.local")._replace(server="224.0.0.251", port=5353)
    for time in _times(random, seconds, 4):
        yield request(time, host, f"Updater/{12 + time // DAY:.0f}.1", "updates.software.com")
    for time in _times(random, seconds, 0.02):  # A new program, which calls its maker.
        agent, maker = f"{_letters(random, 5, 9)}/1.0", f"api.{_site(random)}"
        for at in range(random.choice([1, 3, 30])):
            yield request(time + at * HOUR / 2, host, agent, maker)
    for time in _times(random, seconds, 1):
        rule, severity = random.choice(
            [
                ("ET POLICY File sharing client in use", 1),
                (f"ET INFO Lookup of {random.choice(WORDS)} service", 2),
                (f"ET DNS Query to a .{random.choice(['top', 'cc', 'pw'])} domain", 2),
                ("SURICATA STREAM Packet with invalid ack", 3),
            ]
        )
        yield alert(time, host, address(rule), rule, severity)


def _mail_server(random: Random, seconds: float) -> Iterator[Record]:
    """It looks up each sender's address and domain."""
    for time in _times(random, seconds, 500):
        sender = ".".join(str(random.randrange(256)) for _ in range(4))
        yield lookup(time, "10.0.0.25", f"{sender}.in-addr.arpa", "PTR", "NXDOMAIN")
        yield lookup(time, "10.0.0.25", f"{sender}.zen.blocklist.org", code="NXDOMAIN")
        yield lookup(time, "10.0.0.25", _letters(random, 6, 12) + ".com", "MX", "NXDOMAIN")
        yield lookup(time, "10.0.0.25", f"{_letters(random, 32, 32)}._domainkey.mailer.com", "TXT")


def _probes(random: Random, seconds: float) -> Iterator[Record]:
    """The Internet tries old exploits on the web server."""
    for time in _times(random, seconds, 300):
        source = address(str(random.random()))
        for at in range(random.choice([1, 1, 1, 2, 5])):
            number = int(200 ** random.random())
            yield alert(time + at, source, WEB_SERVER, f"ET EXPLOIT Flaw {number}", 1 + number % 2)
            yield request(time + at, source, _letters(random, 5, 9), WEB_SERVER, WEB_SERVER)


def zeek_lines(records: Iterable[Record]) -> Iterator[str]:
    """As JSON with no tag. Zeek has no alerts."""
    for record in records:
        ids: dict[str, Any] = record.ids
        own = {
            "query": ids.get("dns.question.name"),
            "qtype_name": ids.get("dns.question.type"),
            "rcode_name": ids.get("dns.response_code"),
            "answers": ids.get("dns.resolved_ip", "").split(),
            "ja3": ids.get("tls.client.ja3"),
            "method": record.type == "http" and "GET",
            "host" if record.type == "http" else "server_name": ids.get("destination.domain"),
            "user_agent": ids.get("user_agent.original"),
        }
        ends = {"id.orig_h": record.client, "id.resp_h": record.server, "id.resp_p": record.port}
        if record.type != "alert":
            yield json.dumps(
                {"ts": START + record.time} | ends | {n: v for n, v in own.items() if v}
            )


def eve_lines(records: Iterable[Record]) -> Iterator[str]:
    """As Suricata 8 writes them, with a lookup's query and its answer apart."""
    for record in records:
        time = datetime.fromtimestamp(START + record.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
        for at, details in enumerate(_eve_details(record.type, record.ids)):
            ends = [(record.client, 50_000), (record.server, record.port)]
            (source, source_port), (target, target_port) = ends[at], ends[1 - at]
            line = {"timestamp": time, "event_type": record.type, record.type: details}
            line |= {"src_ip": source, "src_port": source_port}
            yield json.dumps(line | {"dest_ip": target, "dest_port": target_port})


def _eve_details(type: str, ids: dict[str, str]) -> list[dict[str, Any]]:
    name = ids.get("destination.domain")
    if type == "tls":
        return [{"sni": name, "ja3": {"hash": ids["tls.client.ja3"]}}]
    if type == "http":
        return [{"hostname": name, "http_user_agent": ids["user_agent.original"]}]
    if type == "alert":
        rule = {"signature": ids["rule.name"], "signature_id": int(ids["rule.id"])}
        return [rule | {"severity": int(ids["event.severity"])}]
    asked = {"queries": [{"rrname": ids["dns.question.name"], "rrtype": ids["dns.question.type"]}]}
    answers = [{"rdata": found} for found in ids.get("dns.resolved_ip", "").split()]
    return [
        asked | {"type": "request", "rcode": "NOERROR"},
        asked | {"type": "response", "rcode": ids["dns.response_code"], "answers": answers},
    ]
