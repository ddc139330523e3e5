import sys
from functools import cache


def is_simulated():
    return "tests.cuda.simulator" in sys.modules


@cache
def has_gpu():
    try:
        import cupy
    except ImportError:
        return False
    return not is_simulated() and cupy.cuda.is_available()
