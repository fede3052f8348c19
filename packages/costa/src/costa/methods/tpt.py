"""TPT (Shu et al., NeurIPS 2022): tune the prompt for each image, then forget it.

This is the open-set form of AdaND's benchmark: only an image that zero-shot rejection accepts gets
a step. Where a task has several templates, each gets its own context, and a class's text is the
mean over them, as it is for the other methods.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.transforms import v2

from .._shared.errors import InputError
from .._shared.vision.images import read_image
from ..crops import random_crops
from ..maths import confident_views, softmax, unit
from ..names import fill
from ..task import Answers, Batch, Task
from .base import Method
from .parts.gradients import encoder_of, entropy
from .parts.threshold import AdaptiveThreshold

if TYPE_CHECKING:
    from .._shared.vision.encoder import Encoder

PROMPTS_A_PASS = 100


class _Prompt:
    """One template filled with every name. Its context is the words before the name."""

    def __init__(self, encoder: "Encoder", names: Sequence[str], template: str) -> None:
        self.backend = encoder.backend
        self.tokens = encoder.tokenize([fill(template, name) for name in names])
        empty, opening = encoder.tokenize(["", template.partition("{}")[0].strip()])
        shared = (self.tokens == opening).all(0).cumprod(0).bool()
        self.slots = torch.nonzero(shared & (opening != empty))[:, 0]
        self.context = self.backend.token_embedding()(opening[self.slots])

    def encode(self, rows: slice, context: Tensor) -> Tensor:
        """Unit embeddings of some classes' prompts, with `context` in place of the words'."""

        def swap(_layer: nn.Module, _inputs: object, looked_up: Tensor) -> Tensor:
            return looked_up.index_copy(1, self.slots, context.expand(len(looked_up), -1, -1))

        with self.backend.token_embedding().register_forward_hook(swap):
            return nn.functional.normalize(self.backend.encode_tokens(self.tokens[rows]))


@dataclass(kw_only=True)
class TPT(Method):
    """Tunes the words before the class name. AdaND's benchmark has no `augmix` on ImageNet."""

    batch_size: int = 4
    views: int = 64
    lr: float = 5e-3
    augmix: bool = False

    def start(self, task: Task) -> None:
        self.encoder = encoder_of(task, "tpt")
        if not task.templates:
            raise InputError(
                "tpt tunes a prompt, so it needs classes by name. Leave the examples out."
            )
        self.scale = task.scale
        self.prompts = [_Prompt(self.encoder, task.names, t) for t in task.templates]
        if not any(len(prompt.slots) for prompt in self.prompts):
            raise InputError("tpt needs a template with words before {}, such as 'a photo of {}'.")
        self.context = torch.cat([prompt.context for prompt in self.prompts])
        self.text = self._classifier(self.context)
        self.gate_ = AdaptiveThreshold()
        self.threshold_ = AdaptiveThreshold()
        self.position_ = 0

    def step(self, batch: Batch) -> Answers:
        return Answers.join([self._answer(batch, i) for i in range(len(batch))])

    def _answer(self, batch: Batch, i: int) -> Answers:
        whole = batch.views(i, 1)
        p = softmax(self.scale * whole @ self.text.T)
        if 1 - p.max() < self.gate_.push(1 - p.max()):
            views = self._views(batch, i)
            best = views[confident_views(softmax(self.scale * views @ self.text.T))]
            p = softmax(self.scale * whole @ self._classifier(self.tuned_context(best)).T)
        self.position_ += 1
        score = 1 - p.max(1)
        return Answers.decide(p, score, self.threshold_.push(score))

    def tuned_context(self, views: np.ndarray) -> Tensor:
        """The context after one AdamW step on the entropy of the views' (V, D) mean prediction."""
        device = self.encoder.device
        text = torch.tensor(self.text, device=device, requires_grad=True)
        log_p = (self.scale * torch.tensor(views, device=device) @ text.T).log_softmax(1)
        (slope,) = torch.autograd.grad(entropy(log_p.logsumexp(0) - math.log(len(views))), text)
        # Through the text tower in chunks, so that memory does not grow with the classes.
        context = self.context.clone().requires_grad_()
        for rows in self._chunks():
            self._encode(rows, context).backward(slope[rows])
        torch.optim.AdamW([context], lr=self.lr).step()
        return context.detach()

    @torch.no_grad()
    def _classifier(self, context: Tensor) -> np.ndarray:
        return torch.cat([self._encode(rows, context) for rows in self._chunks()]).cpu().numpy()

    def _chunks(self) -> list[slice]:
        size = max(1, PROMPTS_A_PASS // len(self.prompts))
        return [slice(i, i + size) for i in range(0, len(self.prompts[0].tokens), size)]

    def _encode(self, rows: slice, context: Tensor) -> Tensor:
        contexts = context.split([len(prompt.slots) for prompt in self.prompts])
        each = [p.encode(rows, own) for p, own in zip(self.prompts, contexts, strict=True)]
        return each[0] if len(each) == 1 else nn.functional.normalize(torch.stack(each).mean(0))

    def _views(self, batch: Batch, i: int) -> np.ndarray:
        if not self.augmix or self.views == 1 or batch.images is None:
            return batch.views(i, self.views)
        seeds = np.random.SeedSequence([self.seed, self.position_]).generate_state(self.views)
        image = read_image(batch.images[i], min_side=4 * self.encoder.size)
        crops = random_crops(image, seeds[1:].tolist(), self.encoder.size, self.encoder.device)
        mix = v2.AugMix(severity=1, all_ops=False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seeds[0]))
            mixed = torch.stack([mix(crop) for crop in crops.round().to(torch.uint8)])
        return np.concatenate([batch.views(i, 1), unit(self.encoder.encode(mixed))])

    def encoder_passes(self, classes: int) -> float:
        return self.views + classes / 2  # three passes of each prompt, at a sixth of an image each
