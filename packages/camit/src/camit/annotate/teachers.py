"""One model names each crop, and a second confirms the common names (appendix A.3, steps 1-3)."""

from functools import partial
from typing import Any, ClassVar

from ..dataset.boxes import Box
from ..dataset.catalog import Catalog
from ..filter.asking import Asking
from ..listing import Listing
from ..services import openai_models
from ..stages.stage import Stage
from ..vlm.forms import Form, Question
from ..vlm.server import check_server
from ..vlm.settings import Asker
from .consensus import SUGGEST, TEACHER_STEPS, Step, count_votes, funnel
from .suggesting import Suggest

_SURE = Question("confidence", "sure", "How likely is that name to be right, from 0 to 1?")


def _name_of(thing: str) -> str:
    return "make and model" if thing == "car" else "exact kind"


def _at_openai(model: str) -> dict[str, Any]:
    return {"model": model, **openai_models.defaults_for(model, None, openai_models.OPENAI)}


class Teacher(Asker):
    model: str = "Qwen/Qwen2.5-VL-7B-Instruct"
    """A vision-language model, the name that the server knows it by, or "suggest"."""
    batch: bool = False
    """Use OpenAI's Batch API: half the price, and up to a day's wait."""


class Teaching(Asking):
    batch_size: ClassVar[int] = 16

    @property
    def asker(self) -> Teacher:
        return getattr(self.settings, self.section)

    @property
    def cost(self) -> float:
        return super().cost / (2 if self.asker.batch else 1)

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> None:
        """With `redo`, ask again about all crops if the model changed, or else unparsed ones."""
        from .batches import send_batches, settle_batches  # late, since the SDK is slow to import

        settle_batches(catalog, self)
        if self.asker.model == SUGGEST:
            Suggest(self.settings, self.device).run(catalog)
            self.commit(catalog)
            return
        changed = redo and self.ran_with(catalog) not in (None, self.made_with)
        if redo:
            catalog.execute(
                "UPDATE replies SET role = 'earlier ' || role WHERE role = ? AND answer IS NULL",
                [self.name],
            )
        if self.asker.batch:
            self.prepare(catalog, ray, redo=changed)
            send_batches(catalog, self)
        else:
            super().run(catalog, ray=ray, redo=changed)


class First(Teaching):
    name = "first"
    section = "first_teacher"
    candidates = "given IS NULL"

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        text = f"What {_name_of(thing)} is this {thing}? Say unknown if you cannot tell."
        return Form((Question("name", "text", text), _SURE))


class Second(Teaching):
    name = "second"
    section = "second_teacher"
    candidates = "given IS NULL AND proposed IS NOT NULL"

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        text = (
            f"This {thing} may be a {box.proposed}. If so, repeat that name; "
            f"if not, give its {_name_of(thing)}."
        )
        real = Question("real", "yes", f"Is this a photo of a real {thing}?")
        return Form((Question("name", "text", text), _SURE, real))


class Label(Stage):
    """Asks both teachers about the unlabelled crops that they have not answered for."""

    name = "label"
    help = "Have two vision-language models name the unlabelled crops, within the budget."
    sections = {
        First.section: Teacher,
        Second.section: partial(Teacher, **_at_openai(openai_models.DEFAULT)),
    }
    paper = {Second.section: {**_at_openai(openai_models.PAPERS), "batch": True}}
    by_photo = True

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> Listing[Step]:
        for section in self.sections:  # check both servers before hours of work
            if (teacher := getattr(self.settings, section)).model != SUGGEST:
                check_server(teacher, section)
        for kind in (First, Second):
            try:
                kind(self.settings, self.device).run(catalog, ray=ray, redo=redo)
            except BaseException:
                catalog.rollback()
                raise
            finally:  # a run that stops at the budget still leaves usable votes
                count_votes(catalog, kind.name)
        return funnel(catalog, TEACHER_STEPS)
