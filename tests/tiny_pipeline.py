"""Stable Diffusion's own classes at toy size, trained from scratch on drawn cars without years."""

import diffusers
import numpy as np
import torch
import transformers

from camit.collect.synthetic import MODELS, YEARS, draw_car
from camit.generate.denoising import Denoising
from camit.generate.pipeline import caption

SIDE = 32


def tokenizer():
    """Whole words for the captions, and CLIP's single digits for the years."""
    words = sorted(
        {w for name in MODELS for w in caption(name, 1).lower().split()} | set("0123456789")
    )
    vocabulary, merges = ["<|startoftext|>", "<|endoftext|>"], []
    for word in words:
        pieces = [*word[:-1], f"{word[-1]}</w>"]
        vocabulary += pieces
        for i in reversed(range(len(pieces) - 1)):
            merges.append((pieces[i], "".join(pieces[i + 1 :])))
            vocabulary.append("".join(pieces[i:]))
    ids = {token: i for i, token in enumerate(dict.fromkeys(vocabulary))}
    return transformers.CLIPTokenizer(
        vocab=ids, merges=list(dict.fromkeys(merges)), model_max_length=14
    )


def new_pipeline(width):
    words = tokenizer()
    text = transformers.CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=width,
        intermediate_size=width,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=14,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[width // 4, width // 2, width // 2],
        latent_channels=4,
        norm_num_groups=2,
        mid_block_add_attention=False,
    )
    unet = diffusers.UNet2DConditionModel(
        sample_size=SIDE // 4,
        down_block_types=["DownBlock2D", "CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D", "UpBlock2D"],
        block_out_channels=[width, width * 3 // 2],
        layers_per_block=1,
        cross_attention_dim=width,
        attention_head_dim=4,
        norm_num_groups=8,
    )
    scheduler = diffusers.DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        clip_sample=False,
        timestep_spacing="trailing",
        steps_offset=1,
    )
    return diffusers.StableDiffusionPipeline(
        vae,
        transformers.CLIPTextModel(text),
        words,
        unet,
        scheduler,
        None,
        None,
        requires_safety_checker=False,
    )


def fit(model, loss, steps, lr):
    optimiser = torch.optim.AdamW(model.parameters(), lr, betas=(0.9, 0.99), fused=True)
    half = torch.cpu._is_avx512_bf16_supported()
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = lr * min(
            (step + 1) / min(50, steps / 4), 1, 2 * (1 - step / steps)
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            value = loss()
        optimiser.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        if step % 250 == 0:
            print(f"{type(model).__name__}, step {step} of {steps}: {value.item():.4f}", flush=True)


def train_pipeline(folder, *, width=64, cars=6000, vae_steps=3000, unet_steps=4000, seed=0):
    """The cars are drawn afresh, so none is in any data set."""
    torch.manual_seed(seed)
    pipeline, rng = new_pipeline(width), np.random.default_rng([seed, 1])
    cells = [
        (name, year) for name, (_, _, launch) in MODELS.items() for year in YEARS if year >= launch
    ]
    chosen = [cells[i % len(cells)] for i in range(cars)]
    drawn = np.stack([draw_car(name, year, rng, SIDE) for name, year in chosen])
    pixels, vae = torch.from_numpy(drawn).permute(0, 3, 1, 2) / 127.5 - 1, pipeline.vae

    def reconstruction():
        batch = pixels[torch.randint(cars, (16,))]
        posterior = vae.encode(batch).latent_dist
        return (
            vae.decode(posterior.sample()).sample - batch
        ).abs().mean() + 1e-5 * posterior.kl().mean()

    fit(vae, reconstruction, vae_steps, 3e-3)
    with torch.no_grad():
        latents = torch.cat([vae.encode(part).latent_dist.sample() for part in pixels.split(128)])
        vae.register_to_config(scaling_factor=1 / latents.std().item())
        texts, _ = pipeline.encode_prompt(
            [*(caption(name, None) for name in MODELS), ""], "cpu", 1, False
        )
    labels = torch.tensor([list(MODELS).index(name) for name, _ in chosen])
    task = Denoising(pipeline.unet, diffusers.DDPMScheduler.from_config(pipeline.scheduler.config))

    def denoising():
        rows = torch.randint(cars, (32,))
        told = torch.where(
            torch.rand(32) < 0.1, -1, labels[rows]
        )  # some unconditioned, for guidance
        return task(latents[rows] * vae.config.scaling_factor, texts[told])

    fit(pipeline.unet, denoising, unet_steps, 1.5e-3)
    pipeline.save_pretrained(folder)
    return folder
