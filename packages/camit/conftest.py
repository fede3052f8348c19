import pytest

SMALL_ENCODER = "facebook/dinov2-small"


@pytest.fixture(autouse=True)
def _examples_skip_without_their_weights(request):
    if isinstance(request.node, pytest.DoctestItem):
        code = "".join(example.source for example in request.node.dtest.examples)
        if SMALL_ENCODER in code:
            request.getfixturevalue("hub")(SMALL_ENCODER)
