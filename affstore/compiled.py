"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `njit` without the GIL, cached on disk where there is a folder that can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # both the installation and the home folder are read-only
            return njit(nogil=True, **options)(function)

    return decorate
