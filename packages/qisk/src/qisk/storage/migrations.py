"""Opens files of versions 1 to 3.

Their heads were other ones, so the engine learns afresh from the rows that they kept. All else is
carried over: waiting rows and their answers, snapshots, scores, and the positions in files.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.tables import Row as TableRow
from ..classes import Classes
from ..core.hashing import row_key
from ..core.heads import CATEGORY, HEADS, NUMBER, NUMBER_OR_CODE
from ..core.replay import WITHDRAWN
from ..features.dates import PARTS
from ..journal import NEXT, Journal
from ..served.rows import Row, hashable
from ..served.tally import LABEL_COUNTS, Score, Tally
from ..stream import Stream
from ..table.parser import Label, Record
from ..table.session import Session
from ..table.source import Line
from .version_2 import version_2_to_3

_SOURCE_KEYS = ("malformed", "malformed_lines", "reused_ids", "alerts")  # these were the tally's


def migrate(state: dict[str, Any], stream: Stream, path: Path) -> None:
    """Fill a new `stream` from an old state, and from its journal."""
    if "trainer" not in state:
        state = version_2_to_3(state)
    old, table = state["trainer"], state["session"]
    columns = table["schema"]["kinds"] if table else {}
    names = map(hashable, state["features"])
    _add_features(stream, list(zip(names, old["engine"]["categorical_"], strict=True)), columns)
    stream.classes = Classes(map(hashable, state["classes"]))
    stream.engine.add_classes(len(stream.classes))
    _relearn(stream, old["engine"])
    _store(stream, old["store"], state["due_is_time"])
    stream.snapshots.load_state_dict(old["snapshots"])
    stream.configure(*hashable([state["threshold"], stream.store.limit, state["silence"]]))
    monitor = old["monitor"]
    stream.monitor.rows_, stream.monitor.drifts_ = monitor["rows_"], monitor["drifts_"]
    stream.monitor.errors_.load_state_dict(monitor["errors_"])
    watch = stream.monitor.watch_
    watch.load_state_dict(monitor["watch_"])
    watch.wandering_ = np.zeros((len(watch.quantiles_), 2), int)
    if table:
        stream.start_job(_job(stream, table))
    if state["journal"]:
        _redo(stream, _entries(path, state["journal"]), bool(table and table.get("withdraws")))


def _add_features(stream: Stream, added: list[Any], columns: dict[str, str]) -> None:
    """Features were named after their columns. Each column keeps the reading that it had."""
    features = stream.features
    parts = {f"{name} ({part})": (name, part) for name in columns for part in (*PARTS, "text")}
    kinds = {name: "numeric" if kind == "either" else kind for name, kind in columns.items()}
    for name, is_category in added:
        column, part = (name, "") if name in columns else parts.get(name, (name, ""))
        if isinstance(name, tuple) and name[:1] == ("other features",):
            column, part = name[0], str(name[1])
        elif not part:
            kinds.setdefault(column, "category" if is_category else "number")
        features.place(
            column, part, CATEGORY if is_category else NUMBER if part else NUMBER_OR_CODE
        )
    features.set_kinds(kinds)
    for name, kind in kinds.items():  # those of a table whose rows have yet to be served
        for part in PARTS if kind.startswith("date") else ("",) if kind != "drop" else ():
            features.place(
                name, part, CATEGORY if kind == "category" else NUMBER if part else NUMBER_OR_CODE
            )
        if columns.get(name) == "either":
            features.place(name, "text", CATEGORY)
    stream.take_features(features.state_dict())


def _relearn(stream: Stream, old: dict[str, Any]) -> None:
    engine, history = stream.engine, old["history_"]
    engine.seed_ = old["seed_"]
    y = history["y"].copy()
    for position, label in old["revisions_"]["labels_"]:
        y[position - history["start"]] = label
    kept = np.flatnonzero(y != WITHDRAWN)
    if len(kept):
        turns, y = np.arange(-len(kept), 0), y[kept]
        notes = np.stack([history["serials"][kept], turns, 0 * y, 0 * y + 1, y, y], 1)
        scores = np.zeros((len(y), len(HEADS), engine.classes_), np.float32)
        engine.learn(stream.fitted(history["X"][kept]), notes.astype(np.int64), scores)
    weights = old["categories_"]["table_"]
    if history["start"] and len(weights) and len(engine.categories_.table_):
        engine.categories_.table_[:, :2] = weights  # they hold rows that are no longer kept
        engine.categories_.end_epoch(0)


def _store(stream: Stream, old: dict[str, Any], due_is_time: bool) -> None:
    rows, order = old["rows"], old["order"]
    blank, count = Row(None, 0, 0), len(rows["id"])
    for name in ("is_fresh", "commonest", "turn", "first_label"):
        rows[name] = np.full(count, getattr(blank, name))
    rows["scores"] = {"shapes": np.zeros((count, 2), int), "values": np.zeros(0)}  # of other heads
    stream.clock.now_, *counts = old["counts"]
    served = order["start_"] + len(order["labels"])
    stream.store.load_state_dict(old | {"counts": (served, *counts)})
    stream.due_is_time = due_is_time


def _job(stream: Stream, table: dict[str, Any]) -> dict[str, Any]:
    schema = {key: value for key, value in table["schema"].items() if key not in ("kinds", "notes")}
    if not schema.get("lacks_target"):
        stream.features.set_kinds({schema["target"]: "drop"})
    files = []
    for source in table["files"]:
        old = dict(source["tally"])
        moved = {key: old.pop(key) for key in _SOURCE_KEYS if key in old}
        counts = {key: old.pop(key, 0) for key in LABEL_COUNTS}
        scores = [Score(**old.pop(name)) for name in ("ours", "baseline")]
        # No answers of the commonest class were kept, so the last label's stand in for them.
        old["curve"] = [[*point, point[-1]] for point in old["curve"]]
        tally = Tally(
            **old, counts=counts, scores=[*scores, Score(**json.loads(json.dumps(vars(scores[1]))))]
        )
        files.append(source | moved | {"tally": tally.plain()})
    stream.job = {**table, "schema": schema, "files": files}
    return Session.of(stream).plain()


def _entries(path: Path, token: str) -> Iterator[list[Any]]:
    """A journal had one call on each line, and no checksums."""

    def decode(node: dict[str, Any]) -> Any:
        values = node.get("__array__")
        return node if values is None else np.array(values, float).reshape(node["shape"])

    journal = Journal(path, token)
    for number, line in journal.lines():
        try:
            entry = json.loads(line, object_hook=decode)
        except ValueError:
            if line.endswith(b"\n"):
                raise journal.damaged(number) from None
            return
        yield from _entries(path, entry[1]) if entry[0] == NEXT else [entry]


def _record(fields: list[Any] | None) -> Record | None:
    if fields is None:
        return None
    row_id, x, label, *times = fields
    key = 0 if x is None else row_key(x[None], 0)
    return Record(row_id, None if x is None else x.tolist(), label and Label(*label), key, *times)


def _redo(stream: Stream, entries: Iterator[list[Any]], withdraws: bool) -> None:
    """Make each call of an old journal, in today's words."""
    session = Session.of(stream)
    session.withdraws = withdraws
    for entry in entries:
        match entry:
            case "run", table, name, withdraws:
                stream.end_job()
                _add_features(stream, [], table["schema"]["kinds"])
                stream.job = _job(stream, table)
                session = Session.of(stream)
                session.withdraws = withdraws
                session.start(name)
            case "take", lines:
                session.take([Line(TableRow(n, []), _record(r), mark) for n, r, mark in lines])
            case "step", records:
                session.step([(number, _record(record)) for number, record in records])
            case "output", name, size, crc:
                vars(session.source).update(output=name, output_size=size, output_crc=crc)
                session.source.output_rows = session.source.rows
            case "add_features", added:
                _add_features(stream, list(hashable(added)), {})
            case _:
                _redo_call(stream, *hashable(entry))
    if stream.tally:
        session.sync()


def _redo_call(stream: Stream, *call: Any) -> None:
    match call:
        case "predict", X:
            stream.serve(X)
        case "serve", X, requests:
            stream.serve(X, [each[0] for each in requests], [each[1] for each in requests])
        case "predict_then_learn", X, labels:
            stream.serve(X, labels=labels)
        case "learn", X, labels:
            stream.label(labels, X=X)
        case "set_labels", ids, labels:
            stream.label(labels, ids)
        case "set_threshold", threshold:
            stream.configure(threshold, stream.store.limit, stream.silence)
        case "set_waiting", limit, silence:
            stream.configure(stream.threshold, limit, silence)
        case (("advance" | "snapshot" | "roll_back") as name, argument):
            getattr(stream, name)(argument)
        case _:  # the others said only when to learn what had come
            stream.advance()
