"""The options of ``qisk run``, and the session that they start or resume."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from .._shared.errors import InputError, choose
from .._shared.tables import Row, Table, label_key, loose
from ..classes import from_text
from ..decision import Threshold
from ..features.kinds import CATEGORY, DROP, NUMBER, NUMERIC, TEXT
from ..served.times import Span
from ..stream import Stream
from ..table.schema import Schema
from ..table.session import DEFAULTS, METHODS, Session
from .paper_engine import PaperEngine

OFF = "off"  # clears a setting that the state has kept
_AGREEING = {(NUMERIC, NUMBER), (TEXT, CATEGORY)}  # a kind that was inferred, and a --type


@dataclass(kw_only=True)
class Options:
    """The flags of ``qisk run``. A flag that is None comes from the state, or has its default."""

    file: Path
    out: Path | None = None
    target: str | None = None
    id: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    missing: list[str] | None = None
    label_batch: int | None = None
    label_delay: int | str | None = None
    time: str | None = None
    label_time: str | None = None
    assume: str | None = None
    after: str | None = None
    max_waiting: int | None = None
    withdraw: bool = False
    jsonl: bool = False
    explain: bool = False
    method: str | None = None
    balanced: bool | None = None
    threshold: str | None = None
    probabilities: bool = False
    state: Path | None = None
    device: str = "cpu"
    seed: int | None = None

    def begin(self, table: Table, sample: list[Row]) -> Session:
        """Return a new session for this table."""
        settings = {
            k: v if getattr(self, k) is None else getattr(self, k) for k, v in DEFAULTS.items()
        }
        preset = choose(METHODS, settings["method"], "method")
        if not preset and (self.state or self.balanced or self.device not in ("auto", "cpu")):
            raise InputError(
                "qisk-paper has no --state, --balanced or --device. Use --method qisk."
            )
        balanced, seed = settings["balanced"], settings["seed"]
        stream = Stream(preset=preset or "fast", balanced=balanced, device=self.device, seed=seed)
        if not preset:
            stream.engine = PaperEngine(seed)
        named = {"target": self.target, "id_column": self.id, "decimal": self.decimal}
        schema = Schema.infer(stream.features, table, sample, kinds=self._kinds, **named)
        schema.missing = self.missing
        self._set_times(schema, table, sample)
        return Session(stream, schema, settings)

    def resume(self, session: Session, table: Table, sample: list[Row]) -> Session:
        """Return the saved session, set up for this table. Flags that contradict it are errors."""
        schema = session.schema
        if schema.features.is_full:
            raise InputError(
                "This model's features share columns by their hash. Use it from Python."
            )
        for key, before in session.settings.items():
            if getattr(self, key) not in (None, before):
                flag = key.replace("_", "-")
                raise InputError(
                    f"{self.state} was made with --{flag} {before}. Keep it, or start anew."
                )
        was = {loose(str(name)): kind for name, kind in schema.features.kinds.items()}
        wanted = {**self._kinds, **({self.id: DROP} if self.id else {})}
        changed = [
            name
            for name, kind in wanted.items()
            if not (old := was.get(loose(name), kind)).startswith(kind)
            and (old, kind) not in _AGREEING
        ]
        if self.id and not schema.id:
            schema.id = table.columns[table.require(self.id)]
        if schema.lacks_target:
            schema.find_target(table, self.target)
        for name in ("target", "id", "time", "label_time"):
            given, before = getattr(self, name), getattr(schema, name)
            if given and before and loose(given) != loose(before):
                changed.append(given)
        if changed:
            raise InputError(
                f"{self.state} reads {changed[0]!r} otherwise. "
                "Keep its columns as they were, or start a new state."
            )
        if self.missing is not None:
            schema.missing = self.missing
        # A file of labels alone need not have the columns that the first run's flags name.
        if self.withdraw:
            return session  # only the ids are read
        new_kinds = {name: kind for name, kind in self._kinds.items() if loose(name) not in was}
        schema.extend(table, sample, new_kinds, self.decimal)
        self._set_times(schema, table, sample)
        return session

    def configure(self, session: Session) -> None:
        """Set the threshold and the rules of waiting."""
        model = session.stream
        threshold = model.threshold
        silence: tuple[Hashable, Span] | None = model.silence
        if self.threshold:
            threshold = None if self.threshold == OFF else Threshold.parse(self.threshold)
        if self.after == OFF:
            silence = None
        elif self.assume and self.after:
            silence = from_text(label_key(self.assume)), Span.parse(self.after, "--after")
        elif self.assume or self.after:
            raise InputError("--assume and --after go together, as in --assume 0 --after 12h.")
        delay = session.delay
        needs_time = delay.is_time or session.schema.label_time or (silence and silence[1].is_time)
        if needs_time and not session.schema.time:
            raise InputError("Waiting for a length of time needs --time COLUMN.")
        if session.schema.label_time and (delay.amount or session.settings["label_batch"] > 1):
            raise InputError("Give only one of --label-batch, --label-delay and --label-time.")
        if self.withdraw and not session.schema.id:
            raise InputError("--withdraw needs a --state whose rows were served with --id.")
        model.configure(threshold, self.max_waiting or model.store.limit, silence)

    @property
    def _kinds(self) -> dict[str, str]:
        """The columns' types. The --label-time column would leak the label, so it is dropped."""
        return {**self.kinds, self.label_time: DROP} if self.label_time else self.kinds

    def _set_times(self, schema: Schema, table: Table, sample: list[Row]) -> None:
        if self.time and not schema.time:
            schema.use_time(table, sample, self.time)
        if self.label_time and not schema.label_time:
            schema.label_time = table.columns[table.require(self.label_time)]
