"""Turns a state of version 1 or 2 into as much of version 3 as `migrations` reads.

Those kept waiting rows in three places: the engine's ledger, the model's table of ids, and the
tickets of ``qisk run``. They are joined here into one store.
"""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from .._shared.tables import label_key
from ..classes import class_key, from_text
from ..core.hashing import row_key
from ..core.heads import NO_CHOICE
from ..core.state import widen
from ..features.columns import Features
from ..served.rows import NEVER, NO_LABEL, Row, hashable
from ..served.store import Store

_NOT_LEARNED = -1


def version_2_to_3(state: dict[str, Any]) -> dict[str, Any]:
    engine, table = state["engine"], state["more"].get("session")
    if "backlog" not in state:
        _version_1_to_2(state)
    # A table's classes were its labels' keys, and some had yet to reach the model.
    keys = list(dict.fromkeys([*state["classes"], *table["spellings"]])) if table else []
    names = list(map(from_text, keys)) if len(set(map(class_key, keys))) == len(keys) else keys
    history = _history(engine)
    store = Store()
    store.learned = engine["rows_"]
    store.last_label = int(history["y"][-1]) if len(history["y"]) else NO_LABEL
    answers = _ledger(engine["ledger_"])
    if table:
        _tickets(table, keys, answers, store)
    else:
        _waiting_ids(state, answers, store)
    packed = store.state_dict()
    packed |= {"rows": packed["rows"].pack(), "counts": (-np.inf, *packed["counts"][1:])}
    monitor = {
        "rows_": store.learned,
        "drifts_": engine["drifts_"],
        "watch_": engine.get("watch_", {}),
    }
    monitor["errors_"] = {"errors_": engine["monitor_"]["errors_"]}
    engine |= {"history_": history, "revisions_": {"labels_": []}, "categories_": {"table_": ()}}
    return {
        **dict.fromkeys(("threshold", "silence", "journal", "due_is_time"), False),
        "features": state["features"],
        "classes": names if table else state["classes"],
        "trainer": {"engine": engine, "store": packed, "monitor": monitor, "snapshots": {}},
        "session": table and _session(table, keys, store),
    }


def _history(old: dict[str, Any]) -> dict[str, Any]:
    """The buffer, the epoch's rows and the older ones become one history."""
    new = old["rows_"] - old["epoch_start_"]
    parts = [(old["X_"], old["y_"]), (old["new_X_"][:new], old["new_y_"][:new])]
    if older := old.get("history_"):
        overlap = older["end_"] - (old["epoch_start_"] - len(old["y_"]))
        kept = max(len(older["y_"]) - overlap, 0) if overlap >= 0 else 0
        parts.insert(0, (older["X_"][:kept], older["y_"][:kept]))
    X, y = map(np.concatenate, zip(*parts, strict=True))
    return {"start": old["rows_"] - len(y), "X": X, "y": y, "serials": np.arange(-len(y), 0)}


def _ledger(ledger: dict[str, Any]) -> dict[int, deque[Row]]:
    """The answers that waited, by their rows' keys. Their scores were of other heads."""
    answers: dict[int, deque[Row]] = defaultdict(deque)
    for serial, key, learned, choice, *_ in ledger["table"].tolist():
        answers[key].append(Row(None, serial, key, answered_at=learned, choice=choice))
    return answers


def _add_waiting(rows: list[Row], answers: dict[int, deque[Row]], store: Store) -> None:
    """Put these rows in the store, each with its answer, after the answers that have no row."""
    for row in reversed(rows):
        row.answered_at = store.learned
        if equal := answers.get(row.key):
            answer = equal.pop()
            row.answered_at = answer.answered_at
            row.choice = answer.choice if row.choice == NO_CHOICE else row.choice
    unnamed = sorted((row for equal in answers.values() for row in equal), key=lambda r: r.serial)
    for row in (*unnamed, *rows):
        row.serial = store.served
        store.add(row)


def _waiting_ids(state: dict[str, Any], answers: dict[int, deque[Row]], store: Store) -> None:
    """These rows were kept as their dicts, which may have had keys that were no features yet."""
    engine, features = state["engine"], Features()
    for name, is_category in zip(state["features"], engine["categorical_"], strict=True):
        features.declare({hashable(name): "category" if is_category else "number"})
    rows = []
    for row_id, items in state["waiting"]:
        x = dict(hashable(items))
        for name in (name for name in x if name not in features.kinds):
            features.declare({name: "category" if isinstance(x[name], str) else "number"})
        values = features.row(x, adopts=False)
        rows.append(Row(hashable(row_id), 0, row_key(values, 0), x=values[0]))
    state["features"] = list(features.kinds)
    engine["categorical_"] = [kind == "category" for kind in features.kinds.values()]
    _add_waiting(rows, answers, store)


def _tickets(
    table: dict[str, Any], keys: list[str], answers: dict[int, deque[Row]], store: Store
) -> None:
    numbers = {None: NO_LABEL} | {key: number for number, key in enumerate(keys)}
    waiting, pending, labelled = (
        _unpack(packed, numbers)
        for packed in (table["book"]["waiting"], table["pending"], table["book"]["labelled"])
    )
    hidden = {row.serial for row, _ in pending}
    batch, delay = (table["settings"][name] for name in ("label_batch", "label_delay"))
    rows_to_go = [(r.serial // batch + 1) * batch + delay - table["served"] for r, _ in pending]
    labels = [row.label for row, _ in pending]
    for row, _ in pending:
        row.label = NO_LABEL
    for row, position in labelled:
        if row.serial not in hidden:
            row.serial, row.is_learned = position - store.learned, True  # as in `_history`
            row.answered_at = position
            store.file(row)
    unlabelled = sorted((row for row, _ in waiting + pending), key=lambda row: row.serial)
    _add_waiting(unlabelled, answers, store)
    for (row, _), label, count in zip(pending, labels, rows_to_go, strict=True):
        store.schedule(row, label, store.served + count)
    for name, label in table["book"]["early"]:
        store.keep_early(_id(name), numbers[label])


def _unpack(packed: dict[str, Any], numbers: dict[Any, int]) -> list[tuple[Row, int]]:
    """Tickets as rows, each with its position among those learned."""
    if not packed["name"]:
        return []
    xs, ps = (np.split(packed[name], packed[f"{name}_ends"]) for name in ("x", "p"))
    found = []
    for i, name in enumerate(packed["name"]):
        row = Row(_id(name), packed["serial"][i], packed["key"][i], x=xs[i], p=ps[i])
        row.choice = packed["choice"][i]
        row.last_label = numbers[packed["last_label"][i]]
        row.label = row.scored_as = numbers[packed["label"][i]]
        row.scored_in = NEVER if row.label == NO_LABEL else packed["file"][i]
        found.append((row, packed["learned"][i]))
    return found


def _id(ticket_name: str) -> str:
    if ticket_name.startswith("id "):
        return ticket_name.removeprefix("id ")
    file, _, row = ticket_name.partition(":")
    return f"row {row} of file {file}"


def _session(table: dict[str, Any], keys: list[str], store: Store) -> dict[str, Any]:
    """Scores were counted by the labels' keys, and are now by the classes' numbers."""
    for source in table["files"]:
        source["output_rows"] = source["rows"]
        source["tally"]["number"] = source["number"]
        source["tally"]["learned_before"] = max(store.learned - source["tally"]["labelled"], 0)
        _rename_classes(source, {key: str(number) for number, key in enumerate(keys)})
    spellings = [table["spellings"][key] for key in keys]
    return {**table, "spellings": spellings}


def _rename_classes(source: dict[str, Any], names: dict[str, str]) -> None:
    for score in (source["tally"]["ours"], source["tally"]["baseline"]):
        for part in ("total", "window"):
            score[part] = {names[old]: counts for old, counts in score[part].items()}


def _version_1_to_2(state: dict[str, Any]) -> None:
    """Version 1 kept each waiting row's bytes, its scores, and how many equal rows waited."""
    engine = state["engine"]
    state["backlog"] = 0
    entries: list[tuple[int, ...]] = []
    for row, _, count in engine["ledger_"]["waiting"]:
        key = row_key(np.frombuffer(bytearray.fromhex(row))[None], 0)
        entries += [(len(entries), key, engine["rows_"], NO_CHOICE)] * count
    engine["ledger_"] = {"table": np.array(entries)}
    if table := state["more"].get("session"):
        _version_1_session(table, state)


def _version_1_session(table: dict[str, Any], state: dict[str, Any]) -> None:
    """Version 1 kept no answers, hashed a file's labels with its rows, and told +1 from 1."""
    keys = {old: label_key(old, table["schema"]["decimal"]) for old in table["spellings"]}
    if len(set(keys.values())) < len(keys):  # classes that were learned apart cannot be merged
        keys = {old: old for old in keys}
    state["classes"] = [keys[str(old)] for old in state["classes"]]
    table["spellings"] = {keys[old]: spelling for old, spelling in table["spellings"].items()}

    held = [widen(np.array(x, float), len(state["features"]), np.nan) for x in table["held_X"]]
    count = len(held)
    table["pending"] = {
        "name": [f"0:{number}" for number in range(count)],
        "serial": [0] * count,
        "key": [row_key(x[None], 0) for x in held],
        "file": [0] * count,
        "label": [keys[label] for label in table["held_labels"]],
        "choice": [NO_CHOICE] * count,
        "last_label": [None] * count,
        "learned": [_NOT_LEARNED] * count,
        "x": np.concatenate([np.zeros(0), *held]),
        "x_ends": np.cumsum([len(x) for x in held], dtype=np.int64),
        "p": np.zeros(0),
        "p_ends": np.zeros(count, np.int64),
    }
    table["served"] = table["batch_rows"]
    table["book"] = {"waiting": {"name": []}, "labelled": {"name": []}, "early": []}
    table["settings"]["label_delay"] = 0
    for number, source in enumerate(table["files"], 1):
        source.update(number=number, hashes_cells=True)
        _rename_classes(source, keys)
