"""Steps 7 and 8: a crop is labelled where all four models agree, each surely enough."""

from .._shared.errors import InputError
from .._shared.results import ResultTable
from ..catalog import Catalog
from ..filter.asking import spent
from ..judging import judge
from ..listing import Listing

_ROLES = {"a": "first", "b": "second", "c": "first student", "d": "second student"}
_VOTES = "boxes " + " ".join(
    f"{'LEFT' * (v != 'a')} JOIN votes {v} ON {v}.box = boxes.id AND {v}.role = '{role}'"
    for v, role in _ROLES.items()
)
# In order: what must hold to get past each step.
_STEPS = {
    "named by the first teacher, on the class list": "a.label IS NOT NULL",
    "in a class and year that are large enough": "proposed IS NOT NULL",
    "named by the second teacher too": "b.label IS NOT NULL",
    "the teachers agree": "a.label = b.label",
    "the students agree with them": "a.label = c.label AND a.label = d.label",
    "all four are sure enough": (
        "min(a.confidence, b.confidence) >= :teachers AND min(c.confidence, d.confidence) >= "
        ":students"
    ),
}
_WHENS = (f"WHEN ({rule}) IS NOT 1 THEN {i}" for i, rule in enumerate(_STEPS.values()))
_FAILED = f"CASE {' '.join(_WHENS)} END"


def consensus(catalog: Catalog) -> Listing:
    """Set the labels from the stored votes and the thresholds. It runs no model."""
    if not catalog.one("SELECT 1 FROM votes WHERE role = 'second student'"):
        raise InputError("There are no four votes yet. Run `camit label`, then `camit students`.")
    least = catalog.settings.consensus.model_dump()
    catalog.execute("UPDATE boxes SET agreed = NULL, agreed_by = NULL WHERE agreed IS NOT NULL")
    catalog.execute(
        "UPDATE boxes SET agreed = found.label, agreed_by = models FROM (SELECT boxes.id, a.label, "
        "'models: ' || a.model || ', ' || b.model || ', and two students (' || c.model || ')' "
        "AS models "
        f"FROM {_VOTES} WHERE {_FAILED} IS NULL) AS found WHERE boxes.id = found.id",
        least,
    )
    judge(catalog.database, catalog.settings)
    catalog.begin_stage("consensus", least)
    catalog.commit("consensus")
    return funnel(catalog, len(_STEPS))


def funnel(catalog: Catalog, steps: int = 4) -> Listing:
    """How many kept crops get past each of the first `steps`."""
    least = catalog.settings.consensus.model_dump()
    failed = dict(
        catalog.execute(
            f"SELECT {_FAILED}, count(*) FROM {_VOTES} WHERE dropped IS NULL GROUP BY 1", least
        )
    )
    left = sum(failed.values())
    results = [{"step": "answered by the first teacher", "kept": left, "dropped": 0}]
    for i, step in enumerate(list(_STEPS)[:steps]):
        left -= failed.get(i, 0)
        results.append({"step": step, "kept": left, "dropped": failed.get(i, 0)})
    rows = [[str(r["step"]).capitalize(), f"{r['kept']:,}", f"{r['dropped']:,}"] for r in results]
    note = f"${spent(catalog):,.2f} spent. Crops that fall out stay in the data set, unlabelled."
    return Listing(
        [ResultTable("Labels", ["Step", "Crops", "Fell out"], rows, note)],
        {"dataset": catalog.folder, **least},
        results,
    )
