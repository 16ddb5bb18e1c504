"""Reads what Eclipse Tahu's encoder writes. Needs a JDK and Maven.

Run it as `python -m tests.connectors.tahu`.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from hyperwatch_connectors.framings import descriptors
from tests.connectors.reading import described
from tests.connectors.sparkplug import read

HERE = Path(__file__).parent
READINGS = (
    {"i8": -128, "i16": -2, "i32": -(2**31), "i64": -5e9, "M1/rpm": -7}
    | {"u8": 255, "u16": 65535, "u32": 2**32 - 1, "u64": 2**63}
    | {"f32": 0.1, "f64": -2.5, "on": 0, "word": "Süd", "unset.quality": "absent"}
)

with TemporaryDirectory() as jars:
    fetch = ["mvn", "-q", "-B", "-f", HERE / "pom.xml", "dependency:copy-dependencies"]
    subprocess.run([*fetch, f"-DoutputDirectory={jars}"], check=True)
    run = ["java", "-Dfile.encoding=UTF-8", "-cp", f"{jars}/*", HERE / "Node.java"]
    printed = subprocess.run(run, check=True, stdout=subprocess.PIPE).stdout

lines = [line.split()[1:] for line in printed.splitlines() if line.startswith(b"> ")]
(_, descriptor), *messages = [(name, bytes.fromhex(digits.decode())) for name, digits in lines]
assert descriptor == Path(descriptors.__file__).with_name("sparkplug_b.binpb").read_bytes()
[decoded] = read(messages)
found = [event["fields"] for event in described([decoded])]
assert not decoded.rejects, decoded.rejects
assert found == [READINGS] * 5 + [{"i32.quality": "stale"}, {"connection.quality": "offline"}], (
    found
)
assert decoded.skipped["backfill"] == 1
print(f"The descriptor is Tahu's, and its {len(messages)} messages are read as they were meant.")
