import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jsonschema
import psutil
import pytest
from ruamel.yaml import YAML

from tests.support.striking import alive, start, stoppable_study, stopped_worker, until
from tests.support.studies import ROOT, command, write_spec

# Ray would swap 127.0.0.1 for the address of the network's interface.
LOOPBACK = "127.0.0.2"
RAY = str(Path(sys.executable).with_name("ray"))
# Each is given out once. They lie below 32768, where the system's own choices start, so that no other process is
# handed one before Ray binds it.
PORTS = iter(range(20_000 + os.getpid() % 100 * 100, 32_768))


def free_port():
    for port in PORTS:
        with suppress(OSError), socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", port))
            second.bind((LOOPBACK, port))
            return port
    pytest.fail("no port is free")


@pytest.fixture
def nodes():
    """Starts Ray nodes on the loopback interface, each with a home of its own, and stops them afterwards."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        # Without this file, a head asks cloud metadata addresses where it runs.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        env = {
            "HOME": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        env |= {"RAY_worker_niceness": "0"}
        env |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_failure_threshold": "3"}
        started = []

        def start_node(*options, prefix=()):
            log = Path(folder, f"{len(started)}.log")
            ports = [
                f"--{name}-port={free_port()}"
                for name in ("dashboard-agent-listen", "dashboard-agent-grpc", "metrics-export", "runtime-env-agent")
            ]
            line = [
                *prefix,
                RAY,
                "start",
                "--block",
                f"--node-ip-address={LOOPBACK}",
                "--object-store-memory=100000000",
                "--min-worker-port=0",
                "--max-worker-port=0",
                *ports,
                *options,
            ]
            own = {"DECONFOUND_HOME": f"{folder}/node{len(started)}"}
            with log.open("w") as stream:
                node = psutil.Popen(
                    line,
                    cwd=folder,
                    env=os.environ | env | own | {"PYTHONUNBUFFERED": "1"},
                    stdout=stream,
                    stderr=stream,
                )
            started.append(node)
            until(lambda: "--block" in log.read_text() or node.poll() is not None)
            assert node.poll() is None, log.read_text()
            return node

        yield start_node, env, folder
        for node in alive(started):
            kill(node)


def kill(node):
    for process in [node, *node.children(recursive=True)]:
        if alive([process]):
            process.kill()


def hiding(*folders):
    """Where this user may make a mount namespace, a prefix that hides the folders from a command."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        return []
    mounts = "".join(f"mount -t tmpfs none {folder} && " for folder in folders)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


@pytest.mark.skipif(sys.platform != "linux", reason="Ray forms clusters on Linux only")
def test_a_cluster_that_shares_no_files_gives_the_local_result(tmp_path, tiny_model, monkeypatch, nodes):
    start_node, env, folder = nodes
    study, port, dashboard = tmp_path / "study", free_port(), free_port()
    expected = stoppable_study(study, tiny_model, [1, 2, 3], monkeypatch)
    monkeypatch.setenv("FAULTS", str(tmp_path))
    address, hidden = f"{LOOPBACK}:{port}", hiding(study, tiny_model, ROOT / "src", ROOT / "tests")
    start_node(
        "--head",
        f"--port={port}",
        "--num-cpus=0",
        f"--temp-dir={folder}/ray",
        f"--dashboard-port={dashboard}",
        f"--ray-client-server-port={free_port()}",
    )
    worker = [f"--address={address}", "--num-cpus=2", "--num-gpus=2"]
    doomed = start_node(*worker, prefix=hidden)

    refused = command(
        study, "study.yaml", "--address", address, "--set", "resources.threads_per_trial=3", status=2, env=env
    )
    assert "no node of the cluster" in refused.stderr

    (tmp_path / "stop").write_text("2 3")
    driver = start(study, "--address", address, "--set", "resources.gpus_per_trial=1", env=env)
    stopped_worker(tmp_path, driver)
    start_node(f"--address={address}", "--num-cpus=1", "--num-gpus=1", prefix=hidden)
    kill(doomed)
    output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    assert (study / "out/metrics.csv").read_bytes() == expected
    places = json.loads((study / "out/manifest.json").read_text())["hardware"]["trials"]
    assert {place[-5:] for place in places} == {"GPU 0", "GPU 1"}
    assert len({place.split()[1] for place in places}) == 2

    # As a job, with a fraction of a GPU, and the manual's plugin.
    example = [
        "--set",
        f"plugins=[{ROOT / 'examples/smoothing.py'}]",
        "--set",
        "methods=[{kind: smoothing, epsilon: 0.5}]",
    ]
    job = [
        sys.executable,
        "-m",
        "deconfound",
        study / "study.yaml",
        "--out",
        study / "job",
        "--cache",
        study / ".deconfound",
        *example,
    ]
    submit = [RAY, "job", "submit", f"--address=http://127.0.0.1:{dashboard}", "--"]
    done = subprocess.run(
        [*submit, *job, "--set", "resources.gpus_per_trial=0.5"], env=os.environ | env, capture_output=True, text=True
    )
    assert "1 fits trained, 1 reused" in done.stdout, done.stdout + done.stderr
    assert [place[-5:] for place in json.loads((study / "job/manifest.json").read_text())["hardware"]["trials"]] == [
        "GPU 0"
    ]


def test_an_address_with_no_cluster_is_refused(tmp_path, tiny_model):
    write_spec(tmp_path, tiny_model)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = command(tmp_path, "study.yaml", "--address", f"127.0.0.1:{silent.getsockname()[1]}", status=2)
    assert "cannot join that Ray cluster" in done.stderr


def test_the_cluster_files():
    load = YAML(typ="safe").load
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(load(ROOT / "cluster/ray-aws.yaml"), schema)
    assert load(ROOT / "cluster/rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"] == version("ray")
    subprocess.run(["bash", "-n", ROOT / "cluster/slurm.sh"], check=True)
