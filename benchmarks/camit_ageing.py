"""How each classifier ages on the real cars."""

from camit_data import ACCURACIES, porsches
from common import Results

from camit.ageing.protocol import year_by_year
from camit.classifiers import CLASSIFIERS, KernelRidge
from camit.classifiers.named import NamedKernelRidge

SCORES = ACCURACIES | {"new": "forward_error_new", "changed": "forward_error_changed"}

if __name__ == "__main__":
    features, names = porsches(seed=0)
    models = {name: kind() for name, kind in CLASSIFIERS.items()}
    models["kernel+names"] = NamedKernelRidge(
        kernel=KernelRidge(), zero_shot=names, listed=names.names
    )
    found = {name: year_by_year(model, features) for name, model in models.items()}
    rows = {
        name: {column: 100 * result[key] for column, key in SCORES.items()}
        for name, result in found.items()
    }
    Results(__file__).add("Ageing, SigLIP 2", rows)
