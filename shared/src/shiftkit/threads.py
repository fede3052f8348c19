"""Keeps small matrix products on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread; also a decorator.

    Its threads spin while they wait for each other. On small matrices they gain little, and on a
    busy machine they cost several times the work.
    """
    with _pools().limit(limits=1, user_api="blas"):
        yield
