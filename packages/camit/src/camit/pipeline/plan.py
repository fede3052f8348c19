"""The stages, in the order in which they run. A new one is listed here and nowhere else."""

from ..annotate.consensus import Consensus
from ..annotate.students import Students
from ..annotate.suggesting import Suggest
from ..annotate.teachers import Label
from ..filter.content import Content
from ..filter.dedupe import Dedupe
from ..filter.detect import Detect
from ..filter.faces import Faces
from ..filter.occlusion import Occlusion
from ..stages.stage import Stage

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (Dedupe, Detect, Content, Faces, Occlusion, Suggest, Label, Students, Consensus)
}
