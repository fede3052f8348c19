"""Inference on a CPU: the faster of PyTorch's kernels, and cores that never wait for each other."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from .precision import float32_forced

# In a model with fewer weights than this, casting costs more than bfloat16 saves.
HALF_PRECISION_WEIGHTS = 5_000_000
# So few images' activations stay in a core's cache.
IMAGES_A_CORE = 4
# Up to this many tokens, the attention matrices are small enough to be written out.
_MOST_TOKENS = 600
_SETTING_THREADS = Lock()


def has_native_bfloat16() -> bool:
    """AVX-512 BF16, which every CPU with AMX has too. Without it bfloat16 is many times slower."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def prefers_bfloat16(model: torch.nn.Module) -> bool:
    """Whether this CPU runs `model` faster in bfloat16, and the user allows it."""
    weights = sum(p.numel() for p in model.parameters())
    return weights >= HALF_PRECISION_WEIGHTS and has_native_bfloat16() and not float32_forced()


def speed_up_backbone(backbone: torch.nn.Module) -> None:
    """Put it in bfloat16, on a CPU that prefers that. The layers after it keep float32."""
    if not (next(backbone.parameters()).is_cpu and prefers_bfloat16(backbone)):
        return

    def before(_: object, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return inputs[0].to(torch.bfloat16, memory_format=torch.channels_last), *inputs[1:]

    def after(_: object, inputs: object, maps: Any) -> Any:
        return tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, maps)

    backbone.bfloat16()
    backbone.register_forward_pre_hook(before)
    backbone.register_forward_hook(after)


def on_all_cores(model: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Run `model` without gradients, on a few rows of `inputs` for each core at a time.

    Threads that share one product spin at its end until the slowest is done, which wastes most of
    a busy machine. Here each thread has rows of its own.
    """

    def run(rows: Tensor) -> Tensor:
        with torch.no_grad(), FastKernels():
            return model(rows)

    with _SETTING_THREADS:
        threads = torch.get_num_threads()
        if threads == 1 or len(inputs) < threads:
            return torch.cat([run(rows) for rows in inputs.split(IMAGES_A_CORE)])
        rounds = -(-len(inputs) // (threads * IMAGES_A_CORE))
        torch.set_num_threads(1)
        try:
            with ThreadPoolExecutor(threads) as pool:
                return torch.cat(list(pool.map(run, inputs.tensor_split(rounds * threads))))
        finally:
            torch.set_num_threads(threads)


class FastKernels(TorchFunctionMode):
    """Sends three functions of any model to faster kernels. It gives no gradients."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        x = args[0] if args else None
        if isinstance(x, Tensor) and x.is_cpu:
            function = _FASTER.get((function, x.dtype), function)
        return function(*args, **(kwargs or {}))


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.numel() and _onednn_is_faster() and not torch.is_autocast_enabled("cpu"):
        return functional.linear(x.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(x, weight, bias)


@cache
def _onednn_is_faster() -> bool:
    """Than MKL, in float32. It is twice as fast on AMD's processors, and no faster on Intel's."""
    if not torch.backends.mkldnn.is_available():
        return False
    x, weight = torch.ones(256, 768), torch.ones(768, 768)

    def seconds(product: Callable[[], Tensor]) -> float:
        began = time.perf_counter()
        product()
        return time.perf_counter() - began

    usual = min(seconds(lambda: functional.linear(x, weight)) for _ in range(5))
    onednn = min(seconds(lambda: functional.linear(x.to_mkldnn(), weight)) for _ in range(5))
    return 1.2 * onednn < usual


def _attention(q: Tensor, k: Tensor, v: Tensor, *args: Any, **options: Any) -> Tensor:
    """Plain products, which in bfloat16 take half the time of the fused kernel."""
    is_plain = not args and options.get("attn_mask") is None and not options.get("is_causal")
    if not is_plain or q.shape != k.shape or k.shape[-2] > _MOST_TOKENS:
        return functional.scaled_dot_product_attention(q, k, v, *args, **options)
    # Centred keys give the same softmax from smaller scores, which bfloat16 rounds less.
    k = k - k.mean(-2, keepdim=True)
    scale = options.get("scale") or q.shape[-1] ** -0.5
    return ((scale * q) @ k.mT).softmax(-1) @ v


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """Only the exact GELU has a fast kernel. Its tanh form differs by less than 0.0005."""
    return functional.gelu(x)


_FASTER: dict[tuple[Any, torch.dtype], Callable[..., Tensor]] = {
    (functional.linear, torch.float32): _linear,
    (functional.scaled_dot_product_attention, torch.bfloat16): _attention,
    (functional.gelu, torch.bfloat16): _gelu,
}
