"""L1 + SSIM and their gradient in one sweep down the image, with nothing but a few rows in between."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from splatbase.kernels.memory import load, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, run, take, thread_count, worker
from splatbase.kernels.vector import LANES, Vec, absolute, broadcast, lane, lane_numbers, sums, where
from splatbase.loss.ssim import C1, C2, WINDOW, Shares, shares_of_each, window_weights

Array = np.ndarray[Any, Any]

_WEIGHTS = tuple(window_weights(torch.device("cpu"), torch.float32).numpy())
_HALO = WINDOW - 1
# A band's buffer has these rows: four blurred moments, up to four derivatives, and those for each row of a window.
_DERIVATIVES, _RING, _BUFFER_ROWS = 4, 8, 8 + 4 * WINDOW


@inline
def _blur_down(x: Array, y: Array, top: int, buffer: Array) -> None:
    """The window's vertical half: the means of x, y, x² + y² and xy."""
    width, stride = x.shape[1], buffer.shape[1]
    for step in range(0, width, LANES):
        column = min(step, width - LANES)
        mean_x = mean_y = squares_x = squares_y = products = broadcast(0.0)
        for tap in range(WINDOW):
            at = (top + tap) * width + column
            a, b = load(x, at), load(y, at)
            weighted_a, weighted_b = a * _WEIGHTS[tap], b * _WEIGHTS[tap]
            mean_x += weighted_a
            mean_y += weighted_b
            squares_x += weighted_a * a
            squares_y += weighted_b * b
            products += weighted_a * b
        store(buffer, column, mean_x)
        store(buffer, stride + column, mean_y)
        store(buffer, 2 * stride + column, squares_x + squares_y)
        store(buffer, 3 * stride + column, products)


@inline
def _blur_across(buffer: Array, source: int, target: int, count: int) -> None:
    for column in range(0, count, LANES):
        at = source + column
        total = load(buffer, at + _HALO // 2) * _WEIGHTS[_HALO // 2]
        for tap in range(_HALO // 2):
            total += (load(buffer, at + tap) + load(buffer, at + _HALO - tap)) * _WEIGHTS[tap]
        store(buffer, target + column, total)


@inline
def _ssim_row(windows: int, buffer: Array) -> float:
    """Sums a row of windows' SSIM, and leaves its derivatives by the four means, with zeros on both sides."""
    stride = buffer.shape[1]
    for moment in range(4):
        _blur_across(buffer, moment * stride, moment * stride, windows)
    total = broadcast(0.0)
    for column in range(0, windows, LANES):
        mean_x, mean_y = load(buffer, column), load(buffer, stride + column)
        squares, products = load(buffer, 2 * stride + column), load(buffer, 3 * stride + column)
        mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
        light, structure = 2.0 * mean_product + C1, 2.0 * (products - mean_product) + C2
        light_norm, structure_norm = mean_squares + C1, squares - mean_squares + C2
        inverse = where(lane_numbers(column) < windows, 1.0 / (light_norm * structure_norm), 0.0)
        ssim = light * structure * inverse
        total += ssim
        at = _DERIVATIVES * stride + _HALO + column
        by_other, by_own = inverse * (structure - light), inverse * ssim * (light_norm - structure_norm)
        store(buffer, at, mean_y * by_other + mean_x * by_own)
        store(buffer, at + stride, -ssim * light_norm * inverse)
        store(buffer, at + 2 * stride, light * inverse)
        store(buffer, at + 3 * stride, mean_x * by_other + mean_y * by_own)
    return lane(sums((total,)), 0)


@inline
def _blur_ring(buffer: Array, part: int, column: int) -> Vec:
    total = broadcast(0.0)
    for slot in range(WINDOW):
        total += load(buffer, (_RING + 4 * slot + part) * buffer.shape[1] + column) * buffer[0, slot]
    return total


@inline
def _gradient_row(x: Array, y: Array, row: int, buffer: Array, weights: Array, d_x: Array, d_y: Array) -> float:
    """Writes a row of each gradient that is not empty, from the ring. Returns the row's share of L1 and L2."""
    width, (by_l1, by_ssim, by_l2) = x.shape[1], (weights[0], weights[1], weights[2])
    total = broadcast(0.0)
    for step in range(0, width, LANES):
        column = min(step, width - LANES)
        at = row * width + column
        a, b = load(x, at), load(y, at)
        error = a - b
        total += where(lane_numbers(column + 1) > step, absolute(error) * by_l1 + error * error * by_l2, 0.0)
        if d_x.size:
            by_squares, by_products = _blur_ring(buffer, 1, column), _blur_ring(buffer, 2, column)
            direct = where(a > b, by_l1, where(a < b, -by_l1, 0.0)) + 2.0 * error * by_l2
            store(d_x, at, direct - 2.0 * (_blur_ring(buffer, 0, column) + by_squares * a + by_products * b) * by_ssim)
            if d_y.size:
                store(
                    d_y,
                    at,
                    -direct - 2.0 * (_blur_ring(buffer, 3, column) + by_squares * b + by_products * a) * by_ssim,
                )
    return lane(sums((total,)), 0)


@worker
def _sweep_bands(
    queue: Array,
    buffers: Array,
    images: Array,
    targets: Array,
    bands: int,
    weights: Array,
    gradients: Array,
    target_gradients: Array,
    totals: Array,
) -> None:
    channels, height, width = images.shape
    stride = buffers.shape[2]
    while True:
        item = take(queue)
        if item >= (channels * bands):
            return
        channel, band = item // bands, item % bands
        buffer, x, y, gradient = buffers[item], images[channel], targets[channel], gradients[channel]
        first, stop = height * band // bands, height * (band + 1) // bands
        # Pixel row r lies in the windows whose top rows are r - 10 to r.
        for row in range(first - _HALO if gradient.size else first, stop):
            has_windows = 0 <= row < height - _HALO
            if has_windows:
                _blur_down(x, y, row, buffer)
                ssim = _ssim_row(width - _HALO, buffer)
                if row >= first:
                    totals[1, channel, row] = ssim
            if gradient.size:
                for part in range(4 if target_gradients.size else 3):
                    source, target = (_DERIVATIVES + part) * stride, (_RING + 4 * (row % WINDOW) + part) * stride
                    if has_windows:
                        _blur_across(buffer, source, target, width)
                    for column in range(0, 0 if has_windows else width, LANES):
                        store(buffer, target + column, broadcast(0.0))
                for tap in range(WINDOW):  # the moments are used up, so their row can hold each slot's weight
                    buffer[0, (row - tap) % WINDOW] = _WEIGHTS[tap]
            if row >= first:
                totals[0, channel, row] = _gradient_row(x, y, row, buffer, weights, gradient, target_gradients[channel])


@kernel
def _sweep(threads: int, args: Any) -> None:
    on_all_threads(threads, _sweep_bands, args)


def loss_and_gradients(image: Tensor, target: Tensor, shares: Shares, wanted: int) -> tuple[Tensor, list[Tensor]]:
    """Of [C, H, W] images at least a vector wide. Gives no gradient, the image's, or the target's too."""
    channels, height, width = image.shape
    weights = np.array(shares_of_each(shares, image.shape))
    gradients = [torch.empty(image.shape if side < wanted else (channels, 0, 0)) for side in range(2)]
    totals = np.zeros((2, channels, height))
    threads = thread_count()
    # An odd number of cache lines per row keeps a column's rows in different sets of the cache.
    buffers = torch.zeros(channels * threads, _BUFFER_ROWS, (width // LANES + 3 | 1) * LANES).numpy()
    x, y = (np.ascontiguousarray(side.detach().numpy(), np.float32) for side in (image, target))
    run(_sweep, buffers, x, y, threads, weights.astype(np.float32), *(one.numpy() for one in gradients), totals)
    loss = totals[0].sum() + shares[1] - weights[1] * totals[1].sum()
    return torch.tensor(loss, dtype=torch.float32), gradients[:wanted]
