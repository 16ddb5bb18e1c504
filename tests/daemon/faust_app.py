"""A Faust app that hosts the pipeline: `python faust_app.py worker`."""

import os

import faust

from hyperwatch.config import load_config
from hyperwatch.faust import add_agent

config = load_config()
app = faust.App(
    f"{config.kafka.topic}-app",
    broker=f"kafka://{os.environ['FAUST_BROKER']}",
    web_enabled=False,
    broker_session_timeout=6,
    broker_heartbeat_interval=1,
)
add_agent(app, config)

if __name__ == "__main__":
    app.main()
