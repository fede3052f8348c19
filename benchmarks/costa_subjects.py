"""Small subjects: birds pasted at 240 pixels into 1280 × 720 nature scenes, labelled by name."""

import numpy as np
from common import Results, data, workspace
from PIL import Image

import costa
from costa._shared.vision.images import find_images, read_image

SPECIES = (
    "012.Yellow_headed_Blackbird", "014.Indigo_Bunting", "036.Northern_Flicker", "063.Ivory_Gull",
    "086.Pacific_Loon", "087.Mallard", "088.Western_Meadowlark", "089.Hooded_Merganser",
    "136.Barn_Swallow", "139.Scarlet_Tanager", "186.Cedar_Waxwing", "188.Pileated_Woodpecker",
)  # fmt: skip
WIDTH, HEIGHT, SIDE = 1280, 720, 240


def write_scenes(folder, place):
    """One scene for each species, with its bird at the centre, at an edge, or left out."""
    folder.mkdir(exist_ok=True)
    scenes = find_images(data() / "unknown/scenes")[0][:: 600 // len(SPECIES)]
    for i, (name, scene) in enumerate(zip(SPECIES, scenes, strict=True)):
        image = read_image(scene).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
        bird = read_image(find_images(data() / "birds/examples" / name)[0][0])
        bird = bird.resize([round(side * SIDE / max(bird.size)) for side in bird.size])
        across, down = (0.5, 0.5) if place == "centre" else (i % 2, i // 2 % 3 / 2)
        if place != "no bird":
            image.paste(
                bird, (int(across * (WIDTH - bird.width)), int(down * (HEIGHT - bird.height)))
            )
        image.save(folder / f"{i}.jpg", quality=90)
    return folder


if __name__ == "__main__":
    table = {"whole photo": {}, "--detect": {}}
    for place in ("centre", "edge", "no bird"):
        folder = write_scenes(workspace(__file__) / place, place)
        truth = ["unknown"] * len(SPECIES) if place == "no bird" else SPECIES
        for row, detect in (("whole photo", False), ("--detect", True)):
            labels = costa.Classifier(SPECIES).classify(folder, detect=detect)
            table[row][place] = np.sum(np.equal([label.label for label in labels], truth))
    Results(__file__).add("Right of 12", table, 0)
