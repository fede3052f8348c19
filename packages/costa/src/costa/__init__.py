"""Label a stream of images from class names or examples, and say "unknown" for the rest."""

import lazy_loader

from ._shared.aliases import install_aliases

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

install_aliases(
    __name__,
    {
        "encoders": "inputs.encoders",
        "examples": "inputs.examples",
        "image_sets": "inputs.image_sets",
        "prompts": "inputs.prompts",
        "vocabulary": "inputs.vocabulary",
        "methods.caches": "methods.parts.caches",
        "methods.detector": "methods.parts.detector",
        "methods.exemplars": "methods.parts.exemplars",
        "methods.gradients": "methods.parts.gradients",
        "methods.optimisers": "methods.parts.optimisers",
        "methods.residuals": "methods.parts.residuals",
        "methods.threshold": "methods.parts.threshold",
        "sorting": "classify",
        "sorting.classifier": "classify.classifier",
        "sorting.folders": "classify.folders",
        "sorting.inputs": "inputs.items",
        "sorting.job": "classify.job",
        "sorting.knowledge": "classify.knowledge",
        "sorting.summary": "classify.summary",
    },
)
