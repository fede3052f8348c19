"""Training on accelerate, in one process or under ``accelerate launch``.

Every random choice is seeded by its place in the run, so a checkpoint needs no generator's state
and a resumed run equals an unbroken one. Checkpoints hold arrays and JSON, never pickles.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from .._shared.console import progress, say
from .._shared.errors import InputError, is_out_of_memory
from .._shared.state import load_state, save_state, uninterrupted
from .._shared.vision.device import pick_device
from .recipe import Recipe
from .task import Task

_KIND, _VERSION = "camit checkpoint", 1
_SAVE_SECONDS = 300
# Gives one sample's arrays, from its index and a generator of its own.
Loader = Callable[[int, np.random.Generator], Sequence[Any]]


@dataclass
class Log:
    """Where a run is, and its curves: the mean loss and last learning rate of each epoch."""

    epoch: int = 0
    seen: int = 0  # samples of this epoch
    total: float = 0.0  # their summed loss
    loss: list[float] = field(default_factory=list)
    lr: list[float] = field(default_factory=list)
    seconds: float = 0.0
    loading_seconds: float = 0.0


def accelerator_for(device: str) -> tuple[Accelerator, torch.device]:
    """The processes of this run, and this one's device."""
    chosen = pick_device(device)
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    # Autocast is ours: accelerate allows only one precision in the life of a process.
    accelerator = Accelerator(
        cpu=several and chosen.type == "cpu", mixed_precision="no", device_placement=False
    )
    return accelerator, accelerator.device if several and chosen.type != "cpu" else chosen


def half_type(precision: str, device: torch.device) -> torch.dtype | None:
    """The type to autocast to, if any."""
    if precision != "auto":
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    if device.type == "cuda":
        return (
            torch.bfloat16
            if torch.cuda.is_bf16_supported(including_emulation=False)
            else torch.float16
        )
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if device.type == "cpu" and native else None


def train(
    task: Task,
    load: Loader,
    count: int,
    recipe: Recipe,
    checkpoint: Path,
    identity: Mapping[str, Any],
    *,
    title: str = "Training",
    after_epoch: Callable[[Log], None] = lambda _: None,
) -> Log:
    """Train on `count` samples, from `checkpoint` if it exists. A short last batch is left out.

    `identity` is what must not change between a run and its resumption; the recipe may.
    """
    recipe.check_size(count, "training samples")
    accelerator, device = accelerator_for(recipe.device)
    if recipe.batch_size % (parts := accelerator.num_processes * recipe.accumulate):
        raise InputError(f"--batch-size must be a multiple of {parts}, to be shared out evenly.")
    run = _Run(task, recipe, accelerator, device, checkpoint, {**identity, "seed": recipe.seed})
    log, per_epoch = run.log, count // recipe.batch_size * recipe.batch_size
    left = (recipe.epochs - log.epoch) * per_epoch - log.seen
    with (
        ThreadPoolExecutor(_threads()) as pool,
        progress(title, max(left, 0) // recipe.batch_size) as advance,
    ):
        try:
            for batch in _batches(load, count, recipe, log, accelerator, pool):
                with uninterrupted():  # Ctrl-C waits for the step, so that it can be saved
                    task.epoch = log.epoch + min(log.seen / per_epoch, 1)
                    loss = run.step(batch)
                    log.seen, log.total = (
                        log.seen + recipe.batch_size,
                        log.total + loss * recipe.batch_size,
                    )
                    if ended := log.seen + recipe.batch_size > count:
                        log.loss.append(log.total / log.seen)
                        log.lr.append(run.optimiser.param_groups[0]["lr"])
                        log.epoch, log.seen, log.total = log.epoch + 1, 0, 0.0
                    run.save(
                        after=0
                        if log.epoch == recipe.epochs
                        else 20 * run.save_seconds
                        if ended
                        else _SAVE_SECONDS
                    )
                if ended:
                    after_epoch(log)
                advance(1, f"loss {loss:.3f}")
        except KeyboardInterrupt:
            run.save(after=0)
            say("Stopped. The same command resumes.")
            raise
    task.eval()
    return log


def _threads() -> int:
    return max(1, min(16, (os.cpu_count() or 2) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) // 2))


def _batches(
    load: Loader,
    count: int,
    recipe: Recipe,
    log: Log,
    accelerator: Accelerator,
    pool: ThreadPoolExecutor,
) -> Iterator[list[Tensor]]:
    """This process's share of each batch. Threads load the next while this one is trained on."""

    def piece(epoch: int, rows: np.ndarray) -> list[Sequence[Any]]:
        return [load(i, np.random.default_rng([recipe.seed, epoch, i])) for i in rows.tolist()]

    def submit(epoch: int, seen: int) -> Iterator[list[Any]]:
        for now in range(epoch, recipe.epochs):
            order = np.random.default_rng([recipe.seed, now]).permutation(count)
            # A batch that has grown since the checkpoint still gets one step of that epoch.
            first = min(seen, count - recipe.batch_size) if now == epoch else 0
            for start in range(first, count - recipe.batch_size + 1, recipe.batch_size):
                shares = np.split(
                    order[start : start + recipe.batch_size], accelerator.num_processes
                )
                own = np.array_split(shares[accelerator.process_index], _threads())
                yield [pool.submit(piece, now, rows) for rows in own]

    jobs = submit(log.epoch, log.seen)
    coming = next(jobs, None)
    while coming:
        began, current, coming = time.perf_counter(), coming, next(jobs, None)
        samples = [sample for job in current for sample in job.result()]
        batch = [torch.from_numpy(np.stack(column)) for column in zip(*samples, strict=True)]
        log.loading_seconds += (waited := time.perf_counter() - began)
        log.seconds += waited
        yield batch


class _Run:
    """The model, optimiser and log of a run: one step of them, and their checkpoint."""

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        accelerator: Accelerator,
        device: torch.device,
        path: Path,
        identity: dict[str, Any],
    ) -> None:
        self.task, self.recipe, self.accelerator = task.to(device), recipe, accelerator
        self.device, self.path, self.identity = device, path, identity
        if accelerator.num_processes > 1 and device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(task)
        self.half = half_type(recipe.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        self.optimiser = task.optimiser(recipe.lr)
        self.log = self._resume() if path.exists() else Log()
        self.model = accelerator.prepare_model(task)
        self.saved_at, self.save_seconds = time.perf_counter(), 0.0  # so the first epoch is saved

    def step(self, batch: list[Tensor]) -> float:
        began, recipe, total = time.perf_counter(), self.recipe, torch.zeros((), device=self.device)
        place = [recipe.seed, self.log.epoch, self.log.seen, self.accelerator.process_index]
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))
        self.task.train()
        self.optimiser.zero_grad()
        for group in self.optimiser.param_groups:
            group["lr"] = recipe.lr * self.task.rate()
        parts = zip(*(column.chunk(recipe.accumulate) for column in batch), strict=True)
        try:
            for i, part in enumerate(parts, 1):
                with (
                    self.accelerator.no_sync(self.model) if i < recipe.accumulate else nullcontext()
                ):
                    with torch.autocast(self.device.type, self.half, enabled=bool(self.half)):
                        loss = self.model(*(column.to(self.device) for column in part))
                    self.scaler.scale(loss / recipe.accumulate).backward()
                total += loss.detach() / recipe.accumulate
            mean = float(self.accelerator.reduce(total, "mean"))
            self.scaler.unscale_(self.optimiser)
            norm = nn.utils.clip_grad_norm_(self.task.parameters(), recipe.clip or math.inf)
            # In fp16 an overflowing gradient is routine: the scaler skips the step.
            if not (math.isfinite(mean) and (self.scaler.is_enabled() or norm.isfinite())):
                raise self._stop("The loss turned NaN", "Lower --lr, or use --precision fp32")
            self.scaler.step(self.optimiser)
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise self._stop("Memory ran out", f"Lower {self.task.smaller}") from None
            raise
        self.scaler.update()
        self.log.seconds += time.perf_counter() - began
        return mean

    def _stop(self, problem: str, fix: str) -> InputError:
        kept = f" The last checkpoint is kept, as {self.path}." if self.path.exists() else ""
        return InputError(f"{problem} in epoch {self.log.epoch + 1}. {fix}, and run again.{kept}")

    def save(self, *, after: float) -> None:
        """Write the checkpoint if the last is `after` seconds old."""
        began = time.perf_counter()
        if began - self.saved_at < after or not self.accelerator.is_main_process:
            return
        moments = self.optimiser.state_dict()["state"]
        state = {
            "identity": self.identity,
            "log": asdict(self.log),
            "weights": as_arrays(self.task.changing()),
            "optimiser": {str(i): as_arrays(own) for i, own in moments.items()},
            "scaler": self.scaler.state_dict(),
        }
        save_state(self.path, state, kind=_KIND, version=_VERSION)
        self.saved_at = time.perf_counter()
        self.save_seconds = self.saved_at - began

    def _resume(self) -> Log:
        try:
            state = load_state(self.path, kind=_KIND, version=_VERSION)
        except InputError as error:
            raise InputError(f"{error} To train from the start, delete it.") from None
        if other := [
            key for key, value in self.identity.items() if state["identity"].get(key) != value
        ]:
            raise InputError(
                f"{self.path} is from a run with another {other[0]}. "
                "Delete it, or name another folder."
            )
        self.task.load_state_dict(as_tensors(state["weights"]), strict=False)
        moments = {int(i): as_tensors(own) for i, own in state["optimiser"].items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        say(f"Resuming after {state['log']['epoch']} whole epoch(s).")
        return Log(**state["log"])


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: value.detach().cpu().numpy() for name, value in tensors.items()}


def as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(value) for name, value in arrays.items()}
