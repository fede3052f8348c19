"""The one loop that runs a method over a stream. Labels stay here and never reach the method."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import metrics
from .._shared.errors import InputError
from .._shared.state import load_state, save_state
from .._shared.threads import one_thread
from ..methods import Method
from ..methods.plus import CostaPlus
from ..task import Answers
from .episodes import Episode

SCORES = ("acc_s", "acc_n", "acc_h", "auroc", "fpr95", "false_rejection_rate")
CHECKPOINT_SECONDS = 60.0
_KIND, _VERSION = "costa run", 1


@dataclass
class Trace:
    """A method's answers so far, the time they took, and its caches' purity along the way."""

    parts: list[Answers] = field(default_factory=list)
    seconds: float = 0.0
    purity: list[tuple[int, float]] = field(default_factory=list)
    changes_scorer: bool = False

    @property
    def answers(self) -> Answers:
        if len(self.parts) > 1:
            self.parts = [Answers.join(self.parts)]
        return self.parts[0]

    def scores(self, truth: np.ndarray) -> dict[str, float]:
        label, score = self.answers.label, self.answers.unknown_score
        if self.changes_scorer:  # two scorers' numbers share no scale, but their margins share a 0
            score = score - self.answers.threshold
        return {
            name: getattr(metrics, name)(truth, score if name in ("auroc", "fpr95") else label)
            for name in SCORES
        }


@one_thread()
def evaluate(
    method: Method,
    episode: Episode,
    *,
    checkpoint: Path | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> Trace:
    """Run `method` from its start, or from `checkpoint`, which is renewed every minute."""
    method.start(episode.task)
    trace = _resume(checkpoint, method) if checkpoint and checkpoint.exists() else Trace()
    trace.changes_scorer = method.CHANGES_SCORER
    done = len(trace.answers.label) if trace.parts else 0
    advance(done)
    saved_at, every = trace.seconds, max(1, len(episode) // 50)
    for start in range(done, len(episode), method.batch_size):
        began = time.perf_counter()
        batch = episode.batch(start, start + method.batch_size)
        answers = method.step(batch)
        trace.seconds += time.perf_counter() - began
        if any(np.shape(column) != (len(batch),) for column in answers[:4]):
            raise InputError(f"{type(method).__name__}.step must give one answer for each image.")
        trace.parts.append(answers._replace(probabilities=None))  # they are C a row
        stop = start + len(batch)
        if stop // every > start // every and (held := method.remembered()) and len(held[0]):
            trace.purity.append((stop, float(np.mean(episode.stream.truth[held[0]] == held[1]))))
        finished = stop == len(episode)
        if checkpoint and trace.seconds - saved_at > (1 if finished else CHECKPOINT_SECONDS):
            state = {
                "answers": list(trace.answers),
                "seconds": trace.seconds,
                "purity": trace.purity,
                "method": {} if finished else method.state_dict(),
            }
            save_state(checkpoint, state, kind=_KIND, version=_VERSION)
            saved_at = trace.seconds
        advance(len(batch))
    return trace


@one_thread()
def second_pass(method: Method, episode: Episode, trace: Trace) -> Trace:
    """The answers of a method that has seen the whole stream, if it can give them again."""
    if not isinstance(method, CostaPlus):
        return trace
    began = time.perf_counter()
    starts = range(0, len(episode), method.batch_size)
    parts = [method.revisit(episode.batch(i, i + method.batch_size)) for i in starts]
    return Trace([Answers.join(parts)], trace.seconds + time.perf_counter() - began)


def _resume(checkpoint: Path, method: Method) -> Trace:
    try:
        state = load_state(checkpoint, kind=_KIND, version=_VERSION)
    except InputError:  # it is only a cache
        return Trace()
    method.load_state_dict(state["method"])
    return Trace([Answers(*state["answers"])], state["seconds"], [*map(tuple, state["purity"])])
