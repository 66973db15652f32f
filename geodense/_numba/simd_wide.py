"""SIMD vectors of 16 lanes, for tree searches that process one point per lane.

Only the constructors depend on the width. The operations in `simd` accept these vectors too.
"""

from typing import Any

from geodense._numba.jit import jit_inline
from geodense._numba.simd import create_loader, create_splatter

WIDTH = 16

type Vector = Any

load = create_loader(WIDTH)
splat = create_splatter(WIDTH)


@jit_inline
def make_prefix_mask(count: int) -> int:
    """Return the mask of the first `count` lanes."""
    return (1 << min(count, WIDTH)) - 1
