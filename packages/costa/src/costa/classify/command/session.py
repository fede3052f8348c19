"""The photos of a state's last run, labelled again in the background whenever checks come."""

import copy
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._shared.errors import InputError, first_line
from ..._shared.outputs import check_kind, table_with
from ...inputs.items import Item, photo_items
from ...methods.plus import CostaPlus
from ..labelling.history import mark_changes
from ..labelling.labeller import Labeller
from ..labelling.state import save_labeller
from ..labels import Label
from ..records import records_of
from .job import Job, Photos, relabel
from .labels_file import LabelsFile


class Session:
    """Holds a state while it is reviewed. Whoever reads or changes it holds `lock`.

    Attributes:
        labels: Of each photo, by the model as it last learned.
        status: What the last learning changed.
    """

    def __init__(self, job: Job, labeller: Labeller, state: Path, items: list[str]) -> None:
        if not isinstance(labeller.method, CostaPlus):
            raise InputError(f"{state} was not learned by costa-plus, and no other takes checks.")
        self.job, self.labeller, self.state = job, labeller, state
        self.photos: Photos = job.open_photos(labeller, items)
        self.items = {item.key: item for shot in self.photos.shots for item in shot.items}
        self.lock = threading.Condition(threading.RLock())
        self.labels: list[Label] = []
        self.status = ""
        self._first = labeller.history.labels()
        self._asked = self._learned = 0
        self._learn()
        self.status = ""
        threading.Thread(target=self._keep_learning, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._learned < self._asked

    def item(self, key: str) -> Item | None:
        """A subject. A photo in which none was found is embedded only now."""
        for shot in self.photos.shots if key not in self.items else ():
            if shot.key == key:
                (found,) = photo_items(self.labeller.encoders_in_use, [shot.source])
                if not isinstance(found, Item):
                    raise found
                self.items[key] = found
        return self.items.get(key)

    @contextmanager
    def changing(self) -> Iterator[Labeller]:
        """Give a draft of the labeller, which counts once it is on disk."""
        with self.lock:
            draft = self.labeller.draft()
            yield draft
            save_labeller(draft, self.state)
            self.labeller = draft
            self._asked += 1
            self.lock.notify_all()

    def write_outputs(self) -> str:
        """Bring the run's files up to date, once all checks are learned. Says which they are."""
        with self.lock:
            self.lock.wait_for(lambda: not self.is_busy)
            job, labels = self.job, list(map(copy.copy, self.labels))
            written = [job.out, job.folders, job.xmp and "the sidecars"]
            with LabelsFile(job.out) as output, warnings.catch_warnings(record=True) as notes:
                try:
                    job.hand_over(labels)
                finally:
                    output.replace(labels, job.top)
                if self.labeller.knowledge.fixed_camera:
                    check_kind(path := job.out.with_name("records.csv"), table_with("Station"))
                    records_of(self.labeller.sightings, self.labeller.knowledge).write_csv(path)
                    written.append(path)
        done = f"Up to date: {', '.join(map(str, filter(None, written)))}."
        return " ".join([done, *(str(note.message) for note in notes)])

    def _keep_learning(self) -> None:
        while True:
            with self.lock:
                self.lock.wait_for(lambda: self.is_busy)
                asked = self._asked
            try:
                self._learn()
            except Exception as error:  # the checks are on disk, so the review can go on
                self.status = f"Could not learn: {first_line(error)}"
            with self.lock:
                self._learned = asked
                self.lock.notify_all()

    def _learn(self) -> None:
        with self.lock:
            asked, learner = self._asked, self.labeller.draft()
            learner.ready()
        labels = relabel(learner, self.photos, self.job.top)
        with self.lock:
            if asked != self._asked:  # these labels may be of classes that have gone
                return
            changed = sum(
                not new.corrected and new.label != old.label
                for new, old in zip(labels, self.labels or labels, strict=True)
            )
            self.status = f"Learned: {changed:,} other label(s) changed."
            mark_changes(labels, self._first)
            self.labels = labels
            for label in labels:
                self.labeller.note(label)
            save_labeller(self.labeller, self.state)
