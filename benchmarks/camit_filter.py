"""The content check: the bad crops that it finds, and the good ones that it costs."""

import numpy as np
from camit_data import photos
from common import Results, data

from camit._shared.vision.images import Crop
from camit.filter.content import Content, own_bar
from camit.pipeline.settings import Settings

# Of the 80 rejected adverts in order of their names, model-labelled. Most others are open boots.
INTERIORS_AND_CLOSE_UPS = [
    4, 5, 10, 11, 17, 18, 19, 21, 24, 25, 28, 29, 30, 31, 32, 34,
    37, 40, 41, 46, 47, 48, 54, 56, 62, 66, 69, 72, 73, 74, 75, 77,
]  # fmt: skip
FIXED_BAR = 0.8


def street_crops():
    """KITTI's vehicles of 40 pixels or more that the frame does not cut off."""
    for path in photos("street/images"):
        for line in (data() / f"street/labels/{path.stem}.txt").read_text().splitlines():
            kind, truncated, _, _, *rest = line.split()
            x1, y1, x2, y2 = map(float, rest[:4])
            is_whole = kind in ("Car", "Van", "Truck") and float(truncated) == 0
            if is_whole and min(x2 - x1, y2 - y1) >= 40:
                yield Crop(path, (x1, y1, x2, y2))


if __name__ == "__main__":
    stage = Content(Settings())

    def scores(vectors):
        return np.array([found["probability"] for found in stage.judge(list(vectors))])

    def stored(name):
        return scores(np.load(data() / f"siglip2-base/{name}.npz")["image"])

    rejected = scores(stage.embedder.embed(sorted(photos("cars/rejected"), key=str)))
    sets = {
        "Adverts on white": (stored("porsche"), rejected),
        "Stanford Cars crops": (stored("cars"), []),
        "Street crops": (scores(stage.embedder.embed(street_crops())), []),
    }
    rows = {}
    for name, (good, bad) in sets.items():
        for way, bar in (("fixed", FIXED_BAR), ("auto", own_bar(np.r_[good, bad]))):
            row = rows[f"{name}, {way}"] = {"good crops": len(good), "bar × 100": 100 * bar}
            row["good, %"] = 100 * np.mean(good >= bar)
            if len(bad):
                row["rejected, %"] = 100 * np.mean(bad >= bar)
                row["interiors and close-ups, %"] = 100 * np.mean(
                    bad[INTERIORS_AND_CLOSE_UPS] >= bar
                )
    Results(__file__).add("Dropped by the content check", rows)
