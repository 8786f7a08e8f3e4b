"""A Ray for one run on one machine: in its own folder, on the loopback interface, with no optional service."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray

from deconfound.files import atomic
from deconfound.sweep.cluster import idle_agent
from deconfound.sweep.cluster.session import session
from deconfound.sweep.cluster.watchdog import watched
from deconfound.sweep.machine import Machine

OBJECT_STORE_BYTES = 200 * 1024**2
# A socket's path ends at 107 bytes, of which Ray's own part takes about 70.
LONGEST_TEMPORARY_FOLDER = 20
# `_quick_start` reaches into Ray, so it applies only to the release that it is tested with.
QUICK_START_RELEASE = "2.61."


@contextmanager
def local_ray(machine: Machine, workers: int) -> Iterator[None]:
    """A private Ray, unless the calling program has already started one."""
    if ray.is_initialized():
        yield
        return
    parent = tempfile.gettempdir()
    parent = parent if len(parent.encode()) <= LONGEST_TEMPORARY_FOLDER else "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True))
        stack.enter_context(watched(folder))
        # The first is Ray's switch for one machine: nothing else keeps it off the network's interface.
        settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
        if not os.access(Path.home(), os.W_OK):
            settings["HOME"] = folder  # for its authentication token
        stack.enter_context(patch.dict(os.environ, settings))
        _make_token()
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # `ray.init` has no option to leave these out. A local run needs none of them, each costs a second,
        # and the first queries cloud metadata addresses even when usage statistics are off.
        for service in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch(f"ray._private.node.Node.{service}", create=True))
        if ray.__version__.startswith(QUICK_START_RELEASE):
            _quick_start(stack)
        with session(
            address="local",
            num_cpus=workers * machine.threads,
            num_gpus=None if machine.gpus else 0,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            _temp_dir=folder,
        ):
            yield


def _quick_start(stack: ExitStack) -> None:
    """Takes a few seconds off the start, and changes nothing that a trial sees."""
    services = ray._private.services
    python_command, start_raylet = services._build_python_executable_command_memory_profileable, services.start_raylet

    def command(component: str, *arguments: Any, **options: Any) -> list[str]:
        if component == ray._private.ray_constants.PROCESS_TYPE_DASHBOARD_AGENT:
            return [sys.executable, "-I", "-S", idle_agent.__file__]
        return python_command(component, *arguments, **options)

    def start_and_import(*arguments: Any, **options: Any) -> Any:
        started = start_raylet(*arguments, **options)
        # `ray.init` would only sleep until the node is up. Trials need the first, and the report the second.
        tune = import_module("ray.tune.execution.class_cache")
        import_module("matplotlib.figure")
        # Local workers inherit the environment. Asked to pass it on, Ray would discard them and start others.
        stack.enter_context(patch.multiple(tune, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=set()))
        return started

    stack.enter_context(patch.dict(os.environ, RAY_preload_python_modules="ray.tune"))
    stack.enter_context(
        patch.multiple(
            services,
            _build_python_executable_command_memory_profileable=command,
            start_raylet=start_and_import,
        )
    )
    # To answer this for the agent's sake, Ray would import a web server.
    stack.enter_context(patch("ray._private.utils.get_dashboard_dependency_error", ImportError))


def _make_token() -> None:
    """Ray would make its authentication token itself, but announce that on the terminal."""
    path = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(0o700, exist_ok=True)  # it would also announce a change to this mode
            with atomic(path) as partial:
                partial.touch(0o600)
                partial.write_text(secrets.token_hex(32))
