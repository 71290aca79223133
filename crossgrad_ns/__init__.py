"""CrossGrad-GS: splats from captures that mix near and far cameras."""
