"""What extra views bring, on 300 birds and 180 flowers at 84 pixels."""

from common import Results, data
from costa_paper import with_constants

import costa
from costa.benchmark.evaluation import evaluate
from costa.methods import plus
from costa.methods.costa import Costa


class WholeImage(Costa):
    """Learn from the confident views, but predict from the whole image, as DPE does."""

    def _predict(self, confident, whole):
        return self.prototypes_.adapt(confident, whole)


if __name__ == "__main__":
    results = Results(__file__, encoder="facebook/dinov2-small")
    places = {"id": data() / "birds/stream", "examples": data() / "birds/examples"}
    flowers = data() / "unknown/flowers"
    setup = costa.Setup(**places, ood=flowers, resolution=84, limit=480, unknown_share=0.375)
    methods = [*(f"costa:views={views}" for views in (1, 8, 16, 32, 64)), WholeImage(views=32)]
    comparison = costa.compare(setup, methods)
    keys = ("acc_s", "acc_n", "acc_h")
    results.add("COSTA", {r["method"]: {k: 100 * r[k] for k in keys} for r in comparison.results})

    episode, rows = comparison.samples[0].episode, {}
    for name, views, doubt in (("1", 1, 0), ("32, doubtful", 32, plus.DOUBT), ("32, all", 32, 2)):
        plus.DOUBT, method = doubt, plus.CostaPlus(views=views)
        found = evaluate(method, episode).scores(episode.stream.truth)
        rows[name] = {**{k: 100 * found[k] for k in keys}, "passes": method.passes_ / len(episode)}
    results.add("costa-plus", rows)

    # The stored CLIP sets have no noise images, so that choice is measured on all the birds.
    setup = costa.Setup(**places, ood=flowers, unknown_share=None, seeds=3)
    found = costa.compare(setup, ["costa", with_constants(NOISE_EVERY=0)()]).results
    names = ("with noise", "without")
    results.add(
        "Noise", {n: {k: 100 * r[k] for k in keys} for n, r in zip(names, found, strict=True)}
    )
