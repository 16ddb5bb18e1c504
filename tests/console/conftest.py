import shutil

import pytest

from tests.console.harness import Browser, pump_events


@pytest.fixture(scope="package")
def browser():
    if missing := [tool for tool in ("chromium", "chromedriver") if not shutil.which(tool)]:
        pytest.skip(f"a real browser needs {' and '.join(missing)}")
    with Browser() as started:
        yield started


@pytest.fixture
def pumps(tmp_path):
    path = tmp_path / "pumps.jsonl"
    path.write_bytes(b"\n".join(pump_events()))
    return path
