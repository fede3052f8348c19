"""The state file: the classes, what was learned, and the answer for each image done."""

from pathlib import Path
from typing import Any

import numpy as np

from ..._shared.errors import InputError, argument
from ..._shared.review.log import Entry
from ..._shared.state import load_state, save_state
from ..._shared.vision.embedder import Embedder
from ...inputs.encoders import NO_APPEARANCE, Encoders, ModelName
from ...inputs.prompts import text_prototypes
from ...maths import unit
from ...methods import Method, create_method, is_users_own, spec_of
from ...names import fill
from ..review.checks import RATER, TABLE
from ..supervision.definitions import Knowledge
from ..supervision.editing import Classes
from .history import History
from .labeller import Labeller, Sighting

KIND = "costa classifier state"
VERSION = 4
# costa-plus's memory is mostly zeros at first. Later, packing it would take seconds a save.
_PACKED_UP_TO = 512
_SAME_TEXT = 0.999


def save_labeller(labeller: Labeller, path: Path) -> None:
    labeller.ready()
    classes = labeller.classes
    main = classes.encoders.main
    second = classes.encoders.appearance if labeller.appearance_width else None
    learned = labeller.method.state_dict()
    state = {
        "encoder": main.name,
        "resolution": main.resolution,
        "whole_boxes": main.whole_boxes,
        "fingerprint": main.fingerprint if classes.uses_encoder else None,
        "appearance": second.name if second else NO_APPEARANCE,
        "appearance_fingerprint": second.fingerprint if second else None,
        "appearance_width": labeller.appearance_width,
        "method": spec_of(labeller.method),
        "seed": labeller.method.seed if labeller.seed_is_known else None,
        "templates": classes.templates,
        "knowledge": classes.knowledge.state_dict(),
        "noise": labeller.noise,
        "learned": learned,
        "log": labeller.log,
        "sightings": labeller.sightings,
        "runs": labeller.runs,
        **labeller.history.state_dict(),
    }
    is_young = learned.get("memory_", {}).get("seen_", np.inf) <= _PACKED_UP_TO
    save_state(path, state, kind=KIND, version=VERSION, compress=is_young)


def load_labeller(
    path: Path,
    *,
    encoder: ModelName | None = None,
    appearance: ModelName | None = None,
    resolution: int | None = None,
    device: str = "auto",
    method: str | Method | None = None,
) -> Labeller:
    """Go on from a state. What is given must be what it was learned with, under any name."""
    state = _read(path)
    encoders = Encoders.choose(
        encoder or state["encoder"],
        appearance or state["appearance"],
        device=device,
        resolution=resolution or state["resolution"],
    )
    for embedder in encoders.all:
        embedder.whole_boxes = state["whole_boxes"]
    classes = Classes(encoders, state["templates"])
    classes.knowledge = Knowledge.from_state(state["knowledge"])
    classes.uses_encoder = state["fingerprint"] is not None
    if classes.uses_encoder:
        _check_encoders(path, state, encoders)
        if state.get("has_capitals"):
            _mend_text(classes)
    labeller = Labeller(classes, _method(path, state, method))
    labeller.seed_is_known = state["seed"] is not None
    labeller.noise = state["noise"]
    labeller.appearance_width = state["appearance_width"]
    labeller.history = History.from_state(state)
    labeller.log, labeller.sightings, labeller.runs = (
        state["log"],
        state["sightings"],
        state["runs"],
    )
    labeller.ready()
    labeller.method.load_state_dict(state["learned"])
    return labeller


def load_sightings(path: Path) -> tuple[dict[str, Sighting], Knowledge]:
    """What the records need of a state. No encoder has to be at hand."""
    state = _read(path)
    if not state["sightings"]:
        raise InputError(f"{path} does not list its photos. Run costa classify on each card again.")
    return state["sightings"], Knowledge.from_state(state["knowledge"])


def has_checks(path: Path) -> bool:
    return any(entry.queue != TABLE for entry in _read(path)["log"])


def _read(path: Path) -> dict[str, Any]:
    """A state of any version, in today's form."""
    state = load_state(path, kind=KIND, version=VERSION)
    if "appearance" not in state:
        state = _from_version_1(state)
    if "log" not in state:
        state = _from_version_3(state)
    sightings = {key: Sighting(*row) for key, row in state["sightings"].items()}
    return state | {"log": list(map(Entry._make, state["log"])), "sightings": sightings}


def _method(path: Path, state: dict[str, Any], given: str | Method | None) -> Method:
    saved = state["method"]
    name = saved.partition(":")[0].strip()
    if given is None and is_users_own(saved):  # a file must never choose code to import
        raise InputError(f"{path} was learned by your own {name}. Give it as {argument('method')}.")
    method = given or saved
    if isinstance(method, str):
        method = create_method(method, {"seed": state["seed"] or 0})
    # By the class's own name, since a script's module is __main__ when it runs.
    found = spec_of(method).partition(":")[0]
    if found.rpartition(".")[2].casefold() != name.rpartition(".")[2].casefold():
        raise InputError(f"{path} was learned by {saved}. Use it, or a new state file.")
    return method


def _check_encoders(path: Path, state: dict[str, Any], encoders: Encoders) -> None:
    if state["fingerprint"] != encoders.main.fingerprint:
        size = f" at {state['resolution']} pixels" if state["resolution"] else ""
        raise InputError(
            f"{path} was learned with another encoder or resolution: {state['encoder']}{size}. "
            "Use that one, or a new state file."
        )
    second = encoders.appearance.fingerprint if encoders.appearance else None
    # Stored embeddings bring a second view whose encoder the state never knew.
    unnamed = state["appearance_width"] and state["appearance_fingerprint"] is None
    if second != state["appearance_fingerprint"] and not unnamed:
        raise InputError(
            f"{path} was learned with {argument('appearance')} {state['appearance']}. "
            "Use that, or a new state file."
        )


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It had one view, and kept no guesses, other names, descriptions or seed."""
    known = state["knowledge"]
    keys = [key.decode() for key in state["answered_keys"]]
    return {
        **state,
        "appearance": NO_APPEARANCE,
        "appearance_fingerprint": None,
        "appearance_width": 0,
        "seed": None,
        "has_capitals": True,
        "answered_guesses": [[] for _ in keys],
        "knowledge": {
            **known,
            "example_appearance": None,
            "other_names": {},
            "descriptions": {},
            "former_names": {},
            "coined": [],
            "corrected": sorted(set(known["example_keys"]) & state["superseded"].keys()),
            "text_is_stored": known["text"] is not None and state["fingerprint"] is None,
        },
    }


def _from_version_3(state: dict[str, Any]) -> dict[str, Any]:
    """It kept checks with no log, and nothing of the photos. Version 2 had no cameras."""
    known = {"corrected_items": [], "fixed_camera": False, **state["knowledge"]}
    names = dict(zip(known["example_keys"], known["example_names"], strict=True))
    log = [Entry(key, RATER, "verdict", "", names[key], TABLE) for key in known["corrected"]]
    return {
        "whole_boxes": False,
        **state,
        "knowledge": known,
        "log": log,
        "sightings": {},
        "runs": {},
    }


def _mend_text(classes: Classes) -> None:
    """Version 1 gave SigLIP its prompts with their capitals, which that model cannot read."""
    embedder = classes.encoders.main
    for text in (classes.knowledge.text, classes.knowledge.reject_text):
        if text and embedder.encoder.backend.lower_case:
            fresh = text_prototypes(embedder, list(text), classes.templates)
            for name, vector in zip(list(text), fresh, strict=True):
                prompts = [fill(template, name) for template in classes.templates]
                # Text that held descriptions, or came from a file, is not ours to replace.
                if unit(text[name]) @ _as_typed(embedder, prompts) > _SAME_TEXT:
                    text[name] = vector


def _as_typed(embedder: Embedder, prompts: list[str]) -> np.ndarray:
    backend = embedder.encoder.backend
    backend.lower_case = False
    try:
        return unit(unit(embedder.encoder.encode_text(prompts)).sum(0))
    finally:
        backend.lower_case = True
