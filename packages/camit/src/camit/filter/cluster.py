"""A stage on Ray Data. Every node needs camit, and the photos at the same paths."""

import logging
import os
import pickle
import secrets
import socket
from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._shared.errors import InputError
from .._shared.vision.cache import cache_home
from .._shared.vision.embedder import batched
from ..extras import need
from .stage import Job, Stage

# Batches handed to Ray at a time, which bounds the driver's memory.
_ROUND = 8192


class _Worker:
    """Batches travel pickled, between our own processes only; nothing pickled is stored."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def __call__(self, block: dict[str, Any]) -> dict[str, Any]:
        number, jobs = pickle.loads(bytes.fromhex(block["item"][0]))
        try:
            found: Any = self.stage.process(jobs)
        except InputError as error:  # passed on as text, so that it stays one line
            found = str(error)
        return {"item": [pickle.dumps((number, found)).hex()]}


def connect(address: str) -> Any:
    """Join the cluster at `address`; ``local`` starts one on this machine, ``auto`` finds one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # or it would copy this folder
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only, on Linux too
        # Not Ray's token file, since its head and workers have different homes here.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    ray = need("ray", "ray")
    if ray.is_initialized():
        return ray
    if address == "local":
        return _start_here(ray)
    try:
        if address != "auto":  # Ray itself would try for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError):
        raise InputError(
            f"There is no Ray cluster at {address}. Give HOST:PORT of its head, auto, or local."
        ) from None
    return ray


def _start_here(ray: Any) -> Any:
    """Even with usage statistics off, Ray asks cloud metadata services where it is running.

    It does not if its home folder has a cluster file. The workers get the real home back.
    """
    home, real = cache_home() / "ray", str(Path.home())
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ["HOME"] = str(home)
    try:
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=2**28,
            runtime_env={"env_vars": {"HOME": real}},
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    finally:
        os.environ["HOME"] = real
    return ray


def process_on_ray(
    stage: Stage, batches: Iterable[list[Job]], address: str
) -> Generator[tuple[list[Job], list[Any]], None, None]:
    """One worker for each GPU, or without any for each four CPUs, and at least two.

    Ray restarts a worker that dies and gives its batch to another. Results come in order, so the
    catalogue is the same as after a run in one process.
    """
    ray, data = connect(address), need("ray.data", "ray")
    context = data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    cpus, gpus = (int(ray.cluster_resources().get(kind, 0)) for kind in ("CPU", "GPU"))
    if gpus and stage.device != "cpu":
        workers, resources = gpus, {"num_gpus": 1}
    else:
        workers = max(1, min(cpus, max(2, cpus // 4)))
        resources = {"num_cpus": cpus // workers}
    for some in batched(batches, _ROUND):
        items = [pickle.dumps(item).hex() for item in enumerate(some)]
        results = data.from_items(items, override_num_blocks=len(items)).map_batches(
            _Worker,
            batch_size=1,
            fn_constructor_args=(replace(stage),),  # a copy without any model that is loaded here
            compute=data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            **resources,
        )
        for block in results.iter_batches(batch_size=1, prefetch_batches=0):
            number, found = pickle.loads(bytes.fromhex(block["item"][0]))
            if isinstance(found, str):
                raise InputError(found)
            yield some[number], found
