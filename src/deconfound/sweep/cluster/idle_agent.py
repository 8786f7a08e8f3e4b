"""Takes the place of Ray's dashboard agent, which a node must have, in a local run, which shows no dashboard.

The node waits until the agent has written its ports, and ends if the agent does.
"""

import argparse
import os
import time
from pathlib import Path

NOT_IN_USE = "-1"


def _idle() -> None:
    parser, node = argparse.ArgumentParser(allow_abbrev=False), os.getppid()
    for option in ("--session-dir", "--node-id"):
        parser.add_argument(option, required=True)
    given = parser.parse_known_args()[0]
    for service in ("metrics_agent", "metrics_export", "dashboard_agent_listen"):
        partial = Path(given.session_dir, f".{service}")
        partial.write_text(NOT_IN_USE)
        partial.replace(partial.with_name(f"{service}_port_{given.node_id}"))
    while os.getppid() == node:
        time.sleep(0.5)


if __name__ == "__main__":
    _idle()
