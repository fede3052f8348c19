"""Everyday nouns. How well they fit an image shows the scale of an encoder's cosines."""

import re
from collections.abc import Callable

import numpy as np

from ._shared.vision.embedder import Embedder

WORDS = """
accordion airplane anchor ant apple apron armchair axe backpack balloon banana barrel basket
bathtub bear bed bee beetle bell belt bench bicycle binoculars blanket blender boat book boot
bottle bowl box bracelet bread broom brush bucket bus butterfly button cabinet cake calculator
camel camera candle canoe carpet carrot cat chair cheese chicken clock coat coin comb computer
cookie cow crab crown cup curtain cushion deer desk dog doll dolphin door dress drill drum duck
eagle earring egg elephant envelope fan fish flag flashlight flute fork fridge frog giraffe
glove goat grape guitar hammer handbag harp hat helicopter helmet horse hose jacket jar kettle
key keyboard kite knife ladder lamp lantern lemon lion lizard lock magazine mailbox map mask
microphone mirror monkey motorcycle mug mushroom napkin necklace newspaper onion orange oven owl
paddle painting pan parrot peach pear pencil penguin piano pig pillow pipe pizza plate pliers
poster potato pumpkin rabbit radio ribbon ring rope ruler saddle sandal sandwich saw scarf
scissors shark sheep shirt shovel sink skateboard ski sled snake soap sock sofa spider sponge
spoon squirrel statue stool stove strawberry suitcase sweater sword table teapot telephone
television tent tiger toaster tomato toothbrush towel tractor train tray truck trumpet turtle
umbrella vase violin wallet watch wheel whistle wreath wrench zebra
""".split()  # noqa: SIM905


def vocabulary_for(embedder: Embedder) -> Callable[[], np.ndarray] | None:
    """What embeds the words, or None for OpenAI's ViT-B models, whose scale is built in."""
    name = embedder.name.lower()
    if "openai" in name and re.search(r"vit[-_]b", name):
        return None
    return lambda: embedder.embed_text([f"a {word}" for word in WORDS])
