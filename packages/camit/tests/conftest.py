from pathlib import Path

import pytest

from camit.synthetic import write_cars


@pytest.fixture
def manifest():
    """Drawn cars for 2013 to 2016; the roadster comes in 2015."""
    return write_cars(Path("cars"), per_cell=6, years=range(2013, 2017), size=32)
