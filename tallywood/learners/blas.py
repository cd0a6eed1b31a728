"""One BLAS thread while members are fitted: they already run side by side, and BLAS's sums depend on its threads."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock = Lock()
_settings = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also hides scikit-learn's warnings, which a weak member's rough fit does not merit.

    Both settings belong to the whole process, so the first thread in makes them and the last one out undoes them.
    """
    global _users
    with _lock:
        if not _users:
            _settings.enter_context(_controller().limit(limits=1, user_api="blas"))
            _settings.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="sklearn")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _settings.close()


@cache
def _controller() -> ThreadpoolController:
    # It controls only the libraries that are loaded by now, and SciPy brings a BLAS of its own.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
