import re
import subprocess
from contextlib import ExitStack

import pytest

from tests.daemon.harness import HYPERWATCH, Daemon


@pytest.fixture
def topic(request):
    """A name that no other test uses."""
    return re.sub(r"\W", "_", request.node.name.removeprefix("test_"))[:60]


@pytest.fixture
def start(broker, topic, tmp_path):
    """Start a daemon, which ends with the test."""
    with ExitStack() as stack:

        def start(*flags, address=broker.address, **options):
            return stack.enter_context(Daemon(address, topic, tmp_path, *flags, **options))

        yield start


@pytest.fixture
def label(broker, topic):
    """Run `hyperwatch label`."""

    def label(*arguments):
        flags = ["--brokers", broker.address, "--topic", topic]
        subprocess.run([*HYPERWATCH, "label", *arguments, *flags], check=True, timeout=60)

    return label
