"""L1 + SSIM and their gradient in two Triton kernels.

A program blurs downwards by loading shifted rows, and across by multiplying with a banded matrix. Of its tile's
columns, the last `HALO` only feed the others.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from splatbase.loss.ssim import C1, C2, WINDOW, Shares, shares_of_each, window_weights

TILE = {"ROWS": 16, "COLUMNS": 32}
TAPS, HALO, LIGHT_FLOOR, STRUCTURE_FLOOR = map(tl.constexpr, (WINDOW, WINDOW - 1, C1, C2))


@triton.jit
def _place(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple:
    """A program's channel, rows and columns, and which of the columns are its own."""
    across = tl.arange(0, COLUMNS)[None, :]
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    return tl.program_id(2), rows, tl.program_id(0) * (COLUMNS - HALO) + across, across < COLUMNS - HALO


@triton.jit
def _across(values: tl.tensor, weights: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    tap = tl.arange(0, COLUMNS)[:, None] - tl.arange(0, COLUMNS)[None, :]
    band = tl.load(weights + tap, (tap >= 0) & (tap < TAPS), 0.0)
    return tl.dot(values, band, input_precision="ieee")  # the variances would drown in TF32's rounding


@triton.jit
def windows(
    images: tl.tensor,
    targets: tl.tensor,
    weights: tl.tensor,
    derivatives: tl.tensor,
    totals: tl.tensor,
    height: tl.int32,
    width: tl.int32,
    by_l1: tl.float32,
    by_ssim: tl.float32,
    by_l2: tl.float32,
    WANTED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Each program's share of the loss, and the derivatives of each window's SSIM by its means."""
    channel, rows, columns, is_own = _place(ROWS, COLUMNS)
    at = (rows * width + columns) * tl.num_programs(2) + channel
    planar = (channel * height + rows) * width + columns
    zero = tl.zeros((ROWS, COLUMNS), tl.float32)
    mean_x, mean_y, squares, products, error = zero, zero, zero, zero, zero
    for tap in tl.static_range(TAPS):
        inside = (rows + tap < height) & (columns < width)
        x = tl.load(images + at + tap * width * tl.num_programs(2), inside, 0.0)
        y = tl.load(targets + planar + tap * width, inside, 0.0)
        weight = tl.load(weights + tap)
        mean_x, mean_y = mean_x + weight * x, mean_y + weight * y
        squares, products = squares + weight * (x * x + y * y), products + weight * (x * y)
        if tap == 0:
            error = x - y
    mean_x, mean_y = _across(mean_x, weights, COLUMNS), _across(mean_y, weights, COLUMNS)
    squares, products = _across(squares, weights, COLUMNS), _across(products, weights, COLUMNS)

    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    light, structure = 2 * mean_product + LIGHT_FLOOR, 2 * (products - mean_product) + STRUCTURE_FLOOR
    light_norm, structure_norm = mean_squares + LIGHT_FLOOR, squares - mean_squares + STRUCTURE_FLOOR
    is_window = is_own & (rows < height - HALO) & (columns < width - HALO)
    inverse = 1 / tl.where(is_window, light_norm * structure_norm, 1.0)
    likeness = light * structure * inverse
    direct = tl.where(is_own, tl.abs(error) * by_l1 + error * error * by_l2, 0.0)
    program = (channel * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.store(totals + program, tl.sum(direct + tl.where(is_window, 1 - likeness, 0.0) * by_ssim))
    size = tl.num_programs(2) * height * width
    by_other, by_own = inverse * (structure - light), inverse * likeness * (light_norm - structure_norm)
    if WANTED > 0:
        tl.store(derivatives + planar, -likeness * light_norm * inverse, is_window)
        tl.store(derivatives + size + planar, light * inverse, is_window)
        tl.store(derivatives + 2 * size + planar, mean_y * by_other + mean_x * by_own, is_window)
    if WANTED > 1:
        tl.store(derivatives + 3 * size + planar, mean_x * by_other + mean_y * by_own, is_window)


@triton.jit
def _spread(
    plane: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    height: tl.int32,
    width: tl.int32,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """For each pixel, the weighted sum over the windows that hold it."""
    left = columns - HALO
    total = (rows * columns * 0).to(tl.float32)
    for tap in tl.static_range(TAPS):
        top = rows - tap
        is_window = (top >= 0) & (top < height - HALO) & (left >= 0) & (left < width - HALO)
        total += tl.load(weights + tap) * tl.load(plane + top * width + left, is_window, 0.0)
    return _across(total, weights, COLUMNS)


@triton.jit
def pixels(
    images: tl.tensor,
    targets: tl.tensor,
    weights: tl.tensor,
    derivatives: tl.tensor,
    d_images: tl.tensor,
    d_targets: tl.tensor,
    height: tl.int32,
    width: tl.int32,
    by_l1: tl.float32,
    by_ssim: tl.float32,
    by_l2: tl.float32,
    WANTED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The gradients, each laid out like its image."""
    channel, rows, columns, is_own = _place(ROWS, COLUMNS)
    at = (rows * width + columns) * tl.num_programs(2) + channel
    planar = (channel * height + rows) * width + columns
    inside = is_own & (rows < height) & (columns < width)
    x, y = tl.load(images + at, inside, 0.0), tl.load(targets + planar, inside, 0.0)
    direct = tl.where(x > y, by_l1, tl.where(x < y, -by_l1, 0.0)) + 2 * (x - y) * by_l2
    plane, size = derivatives + channel * height * width, tl.num_programs(2) * height * width
    by_squares = _spread(plane, weights, rows, columns, height, width, COLUMNS)
    by_products = _spread(plane + size, weights, rows, columns, height, width, COLUMNS)
    by_mean = _spread(plane + 2 * size, weights, rows, columns, height, width, COLUMNS)
    tl.store(d_images + at, direct - 2 * (by_mean + by_squares * x + by_products * y) * by_ssim, inside)
    if WANTED > 1:
        by_mean = _spread(plane + 3 * size, weights, rows, columns, height, width, COLUMNS)
        tl.store(d_targets + planar, -direct - 2 * (by_mean + by_squares * y + by_products * x) * by_ssim, inside)


def loss_and_gradients(image: Tensor, target: Tensor, shares: Shares, wanted: int) -> tuple[Tensor, list[Tensor]]:
    """Of [C, H, W] images. Neither is copied if the first is laid out as gsplat draws it, and the second as planes."""
    channels, height, width = image.shape
    image, target = image.permute(1, 2, 0).contiguous(), target.contiguous()
    grid = (triton.cdiv(width, TILE["COLUMNS"] - WINDOW + 1), triton.cdiv(height, TILE["ROWS"]), channels)
    derivatives, totals = image.new_empty(2 + wanted if wanted else 0, *target.shape), image.new_empty(grid)
    inputs = (image, target, window_weights(image.device, torch.float32), derivatives)
    settings = (height, width, *shares_of_each(shares, target.shape), wanted)
    windows[grid](*inputs, totals, *settings, **TILE)
    gradients = [torch.empty_like(image), torch.empty_like(target) if wanted > 1 else target[:0]]
    if wanted:
        pixels[grid](*inputs, *gradients, *settings, **TILE)
    return totals.sum(), [gradients[0].permute(2, 0, 1), gradients[1]][:wanted]
