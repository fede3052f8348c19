"""Training on accelerate, in one process or under ``accelerate launch``.

Every random choice is seeded by its place in the run, so a checkpoint needs no generator's state
and a resumed run equals an unbroken one. Checkpoints hold arrays and JSON, never pickles.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from .._shared.console import progress, say
from .._shared.errors import InputError, argument, is_out_of_memory
from .._shared.state import load_state, save_state, uninterrupted
from .._shared.vision.device import pick_device, stack_on
from .._shared.vision.loader import batched, prefetch
from .recipe import Recipe
from .task import Task

_KIND, _VERSION = "camit checkpoint", 1
_SAVE_SECONDS = 300
_WORK_PER_SAVE = 20  # short epochs skip checkpoints, so that saving takes under 5% of the time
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
        raise InputError(
            f"{argument('batch_size')} must be a multiple of {parts}, to be shared out evenly."
        )
    run = _Run(task, recipe, accelerator, device, checkpoint, {**identity, "seed": recipe.seed})
    log, per_epoch = run.log, count // recipe.batch_size * recipe.batch_size
    left = (recipe.epochs - log.epoch) * per_epoch - log.seen
    batches = _batches(load, count, recipe, log, accelerator, device)
    with closing(batches), progress(title, max(left, 0) // recipe.batch_size) as advance:
        try:
            for batch in batches:
                with uninterrupted():  # Ctrl-C waits for the step, so that it can be saved
                    task.epoch = log.epoch + min(log.seen / per_epoch, 1)
                    loss = run.step(batch)
                    log.seen += recipe.batch_size
                    log.total += loss * recipe.batch_size
                    epoch_ended = log.seen + recipe.batch_size > count
                    if epoch_ended:
                        run.end_epoch()
                    else:
                        run.save(after=_SAVE_SECONDS)
                if epoch_ended:
                    after_epoch(log)
                advance(1, f"loss {loss:.3f}")
        except KeyboardInterrupt:
            run.save(after=0)
            say("Stopped. The same command resumes.")
            raise
    task.eval()
    return log


def _batches(
    load: Loader,
    count: int,
    recipe: Recipe,
    log: Log,
    accelerator: Accelerator,
    device: torch.device,
) -> Generator[list[Tensor], None, None]:
    """This process's share of each batch, on its device. Threads load two batches ahead."""
    size = recipe.batch_size
    share = size // accelerator.num_processes
    offset = share * accelerator.process_index

    def places(first_epoch: int, seen: int) -> Iterator[tuple[int, int]]:
        """The epoch and index of each sample that is still to come."""
        # A batch that has grown since the checkpoint still gets one step of that epoch.
        first = min(seen, count - size)
        for epoch in range(first_epoch, recipe.epochs):
            order = np.random.default_rng([recipe.seed, epoch]).permutation(count)
            for start in range(first, count - size + 1, size):
                for index in order[start + offset : start + offset + share].tolist():
                    yield epoch, index
            first = 0

    def load_at(place: tuple[int, int]) -> Sequence[Any]:
        epoch, index = place
        return load(index, np.random.default_rng([recipe.seed, epoch, index]))

    samples = prefetch(load_at, places(log.epoch, log.seen), ahead=2 * share)
    began = time.perf_counter()
    for loaded in batched(samples, share):
        columns = zip(*loaded, strict=True)
        batch = [stack_on(device, list(map(np.asarray, column))) for column in columns]
        waited = time.perf_counter() - began
        log.loading_seconds += waited
        log.seconds += waited
        yield batch
        began = time.perf_counter()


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
        self.task = task.to(device)
        self.recipe = recipe
        self.accelerator = accelerator
        self.device = device
        self.path = path
        self.identity = identity
        if accelerator.num_processes > 1 and device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(task)
        self.half = half_type(recipe.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        self.optimiser = task.optimiser(recipe.lr)
        self.log = self._resume() if path.exists() else Log()
        self.model = accelerator.prepare_model(task)
        self.saved_at = time.perf_counter()
        self.save_seconds = 0.0  # so that the first epoch is saved

    def step(self, batch: list[Tensor]) -> float:
        began = time.perf_counter()
        recipe = self.recipe
        total = torch.zeros((), device=self.device)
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
                        loss = self.model(*part)
                    self.scaler.scale(loss / recipe.accumulate).backward()
                total += loss.detach() / recipe.accumulate
            mean = float(self.accelerator.reduce(total, "mean"))
            self.scaler.unscale_(self.optimiser)
            norm = nn.utils.clip_grad_norm_(self.task.parameters(), recipe.clip or math.inf)
            # In fp16 an overflowing gradient is routine: the scaler skips the step.
            if not (math.isfinite(mean) and (self.scaler.is_enabled() or norm.isfinite())):
                raise self._stop(
                    "The loss turned NaN",
                    f"Lower {argument('lr')}, or use {argument('precision')} fp32",
                )
            self.scaler.step(self.optimiser)
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise self._stop("Memory ran out", self.task.to_save_memory()) from None
            raise
        self.scaler.update()
        self.log.seconds += time.perf_counter() - began
        return mean

    def end_epoch(self) -> None:
        log = self.log
        log.loss.append(log.total / log.seen)
        log.lr.append(self.optimiser.param_groups[0]["lr"])
        log.epoch += 1
        log.seen = 0
        log.total = 0.0
        finished = log.epoch == self.recipe.epochs
        self.save(after=0 if finished else _WORK_PER_SAVE * self.save_seconds)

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
