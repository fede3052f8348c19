"""The options of ``qisk run``, and the session that they start or resume."""

from dataclasses import dataclass, field
from pathlib import Path

from .._shared.errors import InputError
from .._shared.tables import Row, Table, loose
from ..table.schema import Schema
from .session import Session


@dataclass(kw_only=True)
class Options:
    """Those left at None come from the state, or are the defaults."""

    file: Path
    out: Path | None = None
    target: str | None = None
    id: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    missing: list[str] | None = None
    label_batch: int | None = None
    label_delay: int | None = None
    method: str | None = None
    balanced: bool | None = None
    threshold: str | None = None
    probabilities: bool = False
    state: Path | None = None
    device: str = "cpu"
    seed: int | None = None

    def begin(self, table: Table, sample: list[Row]) -> Session:
        """A new session for this table."""
        schema = Schema.infer(
            table,
            sample,
            target=self.target,
            id_column=self.id,
            kinds=self.kinds,
            decimal=self.decimal,
        )
        schema.missing = self.missing
        given = {key: getattr(self, key) for key in Session.DEFAULTS}
        settings = {k: Session.DEFAULTS[k] if v is None else v for k, v in given.items()}
        if self.state and settings["method"].lower() == "qisk-paper":
            raise InputError("qisk-paper keeps no state. Drop --state, or use --method qisk.")
        return Session.begin(schema, settings, self.device)

    def resume(self, session: Session, table: Table, sample: list[Row]) -> Session:
        """A saved session, if this run asks for what it was made with."""
        schema = session.schema
        for key, before in session.settings.items():
            if getattr(self, key) not in (None, before):
                flag = key.replace("_", "-")
                raise InputError(
                    f"{self.state} was made with --{flag} {before}. Keep it, or start anew."
                )
        was = {loose(name): kind for name, kind in schema.kinds.items()}
        wanted = {**self.kinds, **({self.id: "drop"} if self.id else {})}
        changed = [
            name for name, kind in wanted.items() if not was.get(loose(name), kind).startswith(kind)
        ]
        for given, before in ((self.target, schema.target), (self.id, schema.id)):
            if given and before and loose(given) != loose(before):
                changed.append(given)
        if changed:
            raise InputError(
                f"{self.state} reads {changed[0]!r} otherwise. "
                "Keep its columns as they were, or start a new state."
            )
        if self.id and not schema.id:
            schema.id = table.columns[table.require(self.id)]
        if self.missing is not None:
            schema.missing = self.missing
        # A file of labels alone need not have the columns that the first run's flags name.
        new_kinds = {name: kind for name, kind in self.kinds.items() if loose(name) not in was}
        schema.extend(table, sample, new_kinds, self.decimal)
        return session
