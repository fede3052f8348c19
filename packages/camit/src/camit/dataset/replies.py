"""What vision-language models said and what it cost, and the batches that are on their way."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .catalog import Catalog
from .columns import Selection, quoted


class Answer(NamedTuple):
    """A reply that could be parsed."""

    box: int
    model: str
    said: dict[str, Any]


class Batch(NamedTuple):
    """Requests to a Batch API. `remote` is its id there, once the service has confirmed it."""

    key: str
    remote: str | None
    model: str
    boxes: list[int]


def without_reply(role: str) -> Selection:
    return _without(f"role = {quoted(role)}")


def without_answer(role: str) -> Selection:
    """The boxes with no reply, or with none that could be parsed."""
    return _without(f"role = {quoted(role)} AND answer IS NOT NULL")


def _without(reply: str) -> Selection:
    return Selection(
        "boxes", f"NOT EXISTS (SELECT 1 FROM replies WHERE box = boxes.id AND {reply})"
    )


def store_reply(
    catalog: Catalog,
    box: int,
    *,
    role: str,
    model: str,
    text: str,
    answer: dict[str, Any] | None,
    cost: float,
) -> None:
    storable = text.encode(errors="replace").decode()  # a reply may hold half a surrogate pair
    catalog.execute(
        "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)",
        (box, role, model, storable, answer and json.dumps(answer), cost),
    )


def answers(catalog: Catalog, role: str) -> Iterator[Answer]:
    """From the oldest to the newest."""
    rows = catalog.pages(
        "SELECT rowid, box, model, answer FROM replies "
        "WHERE rowid > ? AND role = ? AND answer IS NOT NULL ORDER BY rowid",
        role,
    )
    return (Answer(box, model, json.loads(answer)) for _, box, model, answer in rows)


def has_replies(catalog: Catalog, role: str) -> bool:
    return bool(catalog.one("SELECT 1 FROM replies WHERE role = ?", role))


def count_unparsed(catalog: Catalog, role: str) -> int:
    """How many boxes have replies, of which none could be parsed."""
    unparsed = "SELECT 1 FROM replies WHERE role = ? GROUP BY box HAVING count(answer) = 0"
    return int(catalog.one(f"SELECT count(*) FROM ({unparsed})", role))


def mean_cost(catalog: Catalog, role: str) -> float | None:
    """The dollars that one paid reply has cost so far."""
    return catalog.one("SELECT avg(cost) FROM replies WHERE role = ? AND cost > 0", role)


def spent(catalog: Catalog) -> float:
    """The dollars that all stored replies have cost."""
    return float(catalog.one("SELECT total(cost) FROM replies"))


def retire(catalog: Catalog, role: str) -> None:
    """Set a role's replies aside. They stay stored, and stay counted as spent."""
    catalog.execute("UPDATE replies SET role = 'earlier ' || role WHERE role = ?", [role])


def retire_unparsed(catalog: Catalog, role: str) -> None:
    """Set aside the replies that gave no answer, so that their boxes are asked about again."""
    catalog.execute(
        "UPDATE replies SET role = 'earlier ' || role WHERE role = ? AND answer IS NULL", [role]
    )


def add_batch(catalog: Catalog, key: str, *, role: str, model: str, boxes: list[int]) -> None:
    catalog.execute(
        "INSERT INTO batches (id, role, model, boxes) VALUES (?, ?, ?, ?)",
        (key, role, model, json.dumps(boxes)),
    )


def confirm_batch(catalog: Catalog, key: str, remote: str) -> None:
    catalog.execute("UPDATE batches SET remote = ? WHERE id = ?", (remote, key))


def close_batch(catalog: Catalog, key: str) -> None:
    catalog.execute("UPDATE batches SET closed = 1 WHERE id = ?", [key])


def open_batches(catalog: Catalog, role: str) -> list[Batch]:
    rows = catalog.execute(
        "SELECT id, remote, model, boxes FROM batches WHERE role = ? AND NOT closed", [role]
    )
    return [Batch(key, remote, model, json.loads(boxes)) for key, remote, model, boxes in rows]
