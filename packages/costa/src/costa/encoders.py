"""Which encoder to use when the user names none."""

# open_clip's ViT-B-16 with OpenAI's weights; the repository's config turns QuickGELU on.
CLIP = "timm/vit_base_patch16_clip_224.openai"
# Examples need no text tower, and DINOv2 is small, Apache-licensed and good at fine distinctions.
DINO = "facebook/dinov2-small"


def default_encoder(*, needs_text: bool) -> str:
    return CLIP if needs_text else DINO
