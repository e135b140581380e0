"""The seconds of single calls."""

import gc
import timeit
from collections.abc import Callable


def timed(work: Callable[[], object], calls: int, warm_up: int = 0) -> list[float]:
    # timeit turns the garbage collector off, but real programs run with it.
    return timeit.repeat(work, gc.enable, number=1, repeat=warm_up + calls)[warm_up:]
