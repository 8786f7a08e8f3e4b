"""Builds a variant's model on a worker, which has the trials' hardware, from the fits that the nodes hold."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from deconfound.errors import InputError, TrialError
from deconfound.files import atomic, home
from deconfound.imports import collect_seldom, lasting
from deconfound.model.checkpoint import Checkpoint
from deconfound.sweep.cluster.connection import SECONDS_WITHOUT_A_NODE, NodeWatch, gist, needs, task_options
from deconfound.sweep.cluster.node import Offered, offer, on_this_node
from deconfound.sweep.plan import PlannedVariant, StudyData, fits_of
from deconfound.sweep.store import Store, weights_file


def holders(planned: PlannedVariant) -> dict[str, str]:
    """By its key, a live node that holds each fit of `planned`. A fit that none holds is left out."""
    keys = list(fits_of([planned]))
    asked = {node["NodeID"]: _ask(node["NodeID"], _sizes, keys) for node in ray.nodes() if node["Alive"]}
    copies = []
    for node, answer in asked.items():
        with suppress(ray.exceptions.RayError):
            copies += [(size, key, node) for key, size in ray.get(answer).items()]
    # The smallest copy wins, since a fit that was cut short also holds its optimiser's state.
    return {key: node for _, key, node in sorted(copies, reverse=True)}


def build_on_cluster(
    build: Callable[[PlannedVariant, StudyData, Path], Any],
    planned: PlannedVariant,
    data: StudyData,
    folder: Path,
    model: Checkpoint,
    say: Callable[[str], None],
) -> Any:
    """What `build` returns for `planned` and `data` on a worker. The files that it wrote there are put in `folder`.

    `model` is the pretrained one, and `say` is told of any wait for a node.
    """
    machine = data.machine
    wanted = needs(machine.threads, machine.gpus, machine.gpu_kind)
    options = task_options(wanted)
    if held := holders(planned):  # that node has encoded the texts too
        options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(next(iter(held.values())), soft=True)
    task = ray.remote(_build).options(**options).remote(build, planned, data, offer(model), held)
    watch = NodeWatch(say, SECONDS_WITHOUT_A_NODE)
    while not ray.wait([task], timeout=1)[0]:
        if shortage := watch.shortage(wanted):
            raise TrialError(f"The cluster has lost its nodes: {shortage}. Add one, and run again.")
    try:
        result, files = ray.get(task)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), InputError):
            raise cause from None
        raise TrialError(f"no model is written: the worker that was to build it failed ({gist(error)}).") from error
    for name, content in files.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
    return result


def _build(
    build: Callable[[PlannedVariant, StudyData, Path], Any],
    planned: PlannedVariant,
    data: StudyData,
    model_files: Offered,
    held: dict[str, str],
) -> tuple[Any, dict[str, bytes]]:
    collect_seldom()
    with lasting():
        from deconfound.sweep.trial import require_planned_worker

    require_planned_worker(data.machine)
    data = on_this_node(data, model_files, [planned])
    for key, node in held.items():
        if node != ray.get_runtime_context().get_node_id():
            with suppress(ray.exceptions.RayError), atomic(_fit_file(key)) as partial:  # a lost fit is trained again
                partial.write_bytes(ray.get(_ask(node, _content, key)))
    with tempfile.TemporaryDirectory(dir=home()) as scratch:
        result = build(planned, data, Path(scratch))
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        return result, {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}


def _ask(node: str, function: Callable[[Any], Any], argument: Any) -> Any:
    """Runs `function` on that very `node`, even if trials hold all its cores."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=there).remote(argument)


def _fit_file(key: str) -> Path:
    return weights_file(Store(home()).weights, key)


def _sizes(keys: Iterable[str]) -> dict[str, int]:
    return {key: _fit_file(key).stat().st_size for key in keys if _fit_file(key).is_file()}


def _content(key: str) -> bytes:
    return _fit_file(key).read_bytes()
