"""How the kernels lay out splats and pixels."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import LOG2_E

Array = np.ndarray[Any, Any]

# A splat is a row of 16 floats, one cache line. At an offset d from its centre, log₂ α is
# XX·dx² + 2·XY·dx·dy + YY·dy² + LOG_OPACITY.
ROW = 16
X, Y, XX, XY, YY, LOG_OPACITY, RED, GREEN, BLUE, DEPTH = range(10)
CONIC_TO_ROW = -0.5 * LOG2_E
# The rest gets no gradient: XX·YY − XY², the dy of the ellipse's rightmost point, and its box in blocks.
DETERMINANT, APEX, LEFT, TOP, RIGHT, BOTTOM = range(10, 16)
# A row of gradients has the densification statistic in their place.
SCREEN_X = 10

# A block of 4×4 pixels is one vector. A tile has 8×8 blocks, so that a 64-bit mask says which of them a splat touches.
BLOCK = 4
TILE_BLOCKS = 8
TILE = BLOCK * TILE_BLOCKS
BLOCKS = TILE_BLOCKS**2

MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
# A splat is listed wherever log₂ α > -REACH: a little beyond MIN_ALPHA, so that rounding loses no pixel.
REACH = 8.01
