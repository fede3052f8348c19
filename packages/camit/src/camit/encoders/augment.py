"""MoCo v3's changes of colour, for a whole batch at once on its device.

torchvision draws one setting for a batch, and image by image it would take longer than a step.
The four jitters come in a fixed order, and hue turns about the grey axis rather than in HSV.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

_GREY = (0.299, 0.587, 0.114)


def distort(pixels: Tensor, *, colourless: float, blur: float, solarise: float) -> Tensor:
    """Pixels (N, 3, H, W), 0 to 255. The keywords are the shares of images that get each."""
    x = pixels.float()

    def draw() -> Tensor:
        return torch.rand(len(x), 1, 1, 1, device=x.device)

    def grey(x: Tensor) -> Tensor:
        return (x * x.new_tensor(_GREY).view(3, 1, 1)).sum(1, keepdim=True)

    jittered = draw() < 0.8
    brightness, contrast, saturation, hue = (
        jittered * (2 * draw() - 1) * most for most in (0.4, 0.4, 0.2, 0.1)
    )
    x = (x * (1 + brightness)).clamp(0, 255)
    x = x.lerp(grey(x).mean((2, 3), keepdim=True), -contrast).clamp(0, 255)
    x = x.lerp(grey(x), -saturation).clamp(0, 255)
    x = turn_hue(x, hue).clamp(0, 255)
    x = torch.where(draw() < colourless, grey(x), x)
    sigma = (0.1 + 1.9 * draw()) * x.shape[-1] / 224
    x = torch.where(draw() < blur, gaussian_blur(x, sigma.flatten()), x)
    x = torch.where((draw() < solarise) & (x >= 128), 255 - x, x)
    return torch.where(draw() < 0.5, x.flip(-1), x)


def turn_hue(x: Tensor, turns: Tensor) -> Tensor:
    """Rodrigues' rotation about (1, 1, 1). A third of a turn takes red to green."""
    cos, sin = (2 * math.pi * turns).cos(), (2 * math.pi * turns).sin()
    across = (x.roll(1, 1) - x.roll(-1, 1)) / math.sqrt(3)
    return x * cos + across * sin + x.mean(1, keepdim=True) * (1 - cos)


def gaussian_blur(x: Tensor, sigma: Tensor) -> Tensor:
    """Blur each image by its own σ (N,)."""
    reach = max(1, x.shape[-1] // 37)  # three times the largest σ
    taps = torch.arange(-reach, reach + 1, device=x.device)
    kernel = (-((taps / sigma[:, None]) ** 2) / 2).softmax(1).repeat_interleave(3, 0)
    planes = pad(x.flatten(0, 1)[None], [reach] * 4, mode="reflect")
    planes = conv2d(planes, kernel[:, None, None, :], groups=len(kernel))
    return conv2d(planes, kernel[:, None, :, None], groups=len(kernel)).view_as(x)
