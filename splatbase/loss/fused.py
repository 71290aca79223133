"""L1 + SSIM and their gradient in one sweep down the image, with nothing but a few rows in between."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatbase.kernels.memory import load, store
from splatbase.kernels.threads import inline, kernel, on_all_threads, run, take, thread_count, worker
from splatbase.kernels.vector import LANES, absolute, broadcast, lane, lane_numbers, sums, where
from splatbase.loss.ssim import C1, C2, WINDOW, window_weights

Array = np.ndarray[Any, Any]

_WEIGHTS = tuple(window_weights(torch.device("cpu"), torch.float32).numpy())
_HALO = WINDOW - 1
# A band's buffer has these rows: four blurred moments, three derivatives, and three for each row of a window.
_DERIVATIVES, _RING, _BUFFER_ROWS = 4, 7, 7 + 3 * WINDOW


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
    """Sums a row of windows' SSIM, and leaves its derivatives by three of the means, with zeros on both sides."""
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
        store(buffer, at, inverse * (mean_y * (structure - light) + mean_x * ssim * (light_norm - structure_norm)))
        store(buffer, at + stride, -ssim * light_norm * inverse)
        store(buffer, at + 2 * stride, light * inverse)
    return lane(sums(total), 0)


@inline
def _gradient_row(x: Array, y: Array, row: int, buffer: Array, weights: Array, gradient: Array) -> float:
    """Writes a row of the gradient, unless that is empty, from the ring of derivatives. Returns the row's L1 sum."""
    width, stride = x.shape[1], buffer.shape[1]
    total = broadcast(0.0)
    for step in range(0, width, LANES):
        column = min(step, width - LANES)
        a, b = load(x, row * width + column), load(y, row * width + column)
        total += where(lane_numbers(column + 1) > step, absolute(a - b), 0.0)
        if gradient.size:
            by_mean = by_squares = by_products = broadcast(0.0)
            for slot in range(WINDOW):
                at, weight = (_RING + 3 * slot) * stride + column, buffer[0, slot]
                by_mean += load(buffer, at) * weight
                by_squares += load(buffer, at + stride) * weight
                by_products += load(buffer, at + 2 * stride) * weight
            by_l1 = where(a > b, weights[0], where(a < b, -weights[0], 0.0))
            store(
                gradient, row * width + column, by_l1 - 2.0 * (by_mean + by_squares * a + by_products * b) * weights[1]
            )
    return lane(sums(total), 0)


@worker
def _sweep_bands(
    queue: Array,
    buffers: Array,
    images: Array,
    targets: Array,
    bands: int,
    weights: Array,
    gradients: Array,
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
                for part in range(3):
                    source, target = (_DERIVATIVES + part) * stride, (_RING + 3 * (row % WINDOW) + part) * stride
                    if has_windows:
                        _blur_across(buffer, source, target, width)
                    for column in range(0, 0 if has_windows else width, LANES):
                        store(buffer, target + column, broadcast(0.0))
                for tap in range(WINDOW):  # the moments are used up, so their row can hold each slot's weight
                    buffer[0, (row - tap) % WINDOW] = _WEIGHTS[tap]
            if row >= first:
                totals[0, channel, row] = _gradient_row(x, y, row, buffer, weights, gradient)


@kernel
def _sweep(threads: int, args: Any) -> None:
    on_all_threads(threads, _sweep_bands, args)


def _loss_and_gradient(
    image: Tensor, target: Tensor, shares: tuple[float, float], differentiate: bool
) -> tuple[float, Tensor]:
    channels, height, width = image.shape
    windows = channels * (height - _HALO) * (width - _HALO)
    weights = np.array(shares) / [image.numel(), windows]
    gradient = torch.empty(image.shape if differentiate else (channels, 0, 0))
    totals = np.zeros((2, channels, height))
    threads = thread_count()
    # An odd number of cache lines per row keeps a column's rows in different sets of the cache.
    buffers = torch.zeros(channels * threads, _BUFFER_ROWS, ((width + 2 * WINDOW) // 16 + 1 | 1) * 16).numpy()
    x, y = (np.ascontiguousarray(side.detach().numpy(), np.float32) for side in (image, target))
    run(_sweep, buffers, x, y, threads, weights.astype(np.float32), gradient.numpy(), totals)
    return weights[0] * totals[0].sum() + shares[1] - weights[1] * totals[1].sum(), gradient


class FusedLoss(torch.autograd.Function):
    """Takes [C, H, W] images, and the weights of L1 and of 1 − SSIM."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, target: Tensor, shares: tuple[float, float]) -> Tensor:
        loss, d_image = _loss_and_gradient(image, target, shares, ctx.needs_input_grad[0])
        # The loss is symmetric.
        d_target = _loss_and_gradient(target, image, shares, True)[1] if ctx.needs_input_grad[1] else None
        ctx.save_for_backward(d_image if ctx.needs_input_grad[0] else None, d_target)
        return torch.tensor(loss, dtype=torch.float32)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        unscaled = d_loss.item() == 1
        return *(
            gradient if gradient is None or unscaled else gradient * d_loss for gradient in ctx.saved_tensors
        ), None
