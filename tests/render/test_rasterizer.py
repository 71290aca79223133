"""Both back ends against the dense oracle. The CUDA one runs through gsplat's own wrappers."""

from dataclasses import replace

import pytest
import torch

from splatbase.errors import Refusal
from splatbase.render import Gaussians, check_device, project
from splatbase.render.cpu.splats import CpuSplats
from splatbase.render.cuda import CudaSplats
from tests.render.oracle import DenseRender, random_scene

BACKGROUND = torch.tensor([0.2, 0.5, 0.9])
SCENES = {
    "ordinary": {},
    "one pixel": {"width": 1, "height": 1},
    "narrow": {"width": 3, "height": 70},
    "whole tiles": {"width": 64, "height": 32},
    "huge": {"log_scale": 0.5, "count": 25},
    "tiny": {"log_scale": -6.0},
    "opaque": {"opacity": 6.0, "log_scale": -1.2, "count": 90},
    "several chunks": {"count": 1100, "log_scale": -3.3, "width": 35, "height": 21},
}


class Backend:
    def __init__(self, splats, device):
        self.splats, self.device = splats, device

    def project(self, gaussians, view, sh_degree, antialiased=False, factor=None):
        gaussians = Gaussians(*map(self.take, vars(gaussians).values()))
        view = replace(view, world_to_camera=self.take(view.world_to_camera))
        return self.splats(gaussians, view, sh_degree, antialiased, None if factor is None else self.take(factor))

    def take(self, tensor):
        return tensor.to(self.device)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    check_device(torch.device(request.param))
    return Backend(CpuSplats if request.param == "cpu" else CudaSplats, request.param)


def leaves(gaussians, view):
    return [tensor.requires_grad_() for tensor in (*vars(gaussians).values(), view.world_to_camera)]


def random_loss(*images):
    generator = torch.Generator().manual_seed(0)
    return sum((image.cpu() * torch.randn(image.shape, generator=generator)).sum() for image in images)


def gradients(loss, inputs):
    loss.backward()
    found = [torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in inputs]
    for tensor in inputs:
        tensor.grad = None
    return found


def assert_near(actual, expected, tolerance):
    """Relative to the largest expected value."""
    scale = max(expected.abs().max().item(), 1e-3)
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=0, atol=tolerance * scale)


def assert_same_gradients(actual_loss, expected_loss, inputs):
    for actual, expected in zip(gradients(actual_loss, inputs), gradients(expected_loss, inputs), strict=True):
        assert_near(actual, expected, 1e-3)


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("scene", SCENES)
def test_values_and_gradients_match_the_oracle(backend, scene, antialiased):
    gaussians, view = random_scene(1, **SCENES[scene])
    inputs = leaves(gaussians, view)
    splats = backend.project(gaussians, view, 3, antialiased)
    image = splats.composite(backend.take(BACKGROUND), depth=True, absgrad=True)
    dense = DenseRender(gaussians, view, 3, BACKGROUND, antialiased)

    assert torch.equal(splats.radii.cpu(), dense.radii)
    actual, expected = (image.rgb, image.alpha, image.depth_sum), (dense.rgb, dense.alpha, dense.depth_sum)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_near(ours, theirs, 1e-4)
    assert_same_gradients(random_loss(*actual), random_loss(*expected), inputs)
    assert_near(image.screen_gradient.value, dense.screen_gradient(absolute=True), 1e-3)


@pytest.mark.parametrize("sh_degree", [0, 1, 2])
def test_lower_sh_degrees_and_signed_screen_gradient(backend, sh_degree):
    gaussians, view = random_scene(2)
    inputs = leaves(gaussians, view)
    image = backend.project(gaussians, view, sh_degree).composite(backend.take(BACKGROUND))
    dense = DenseRender(gaussians, view, sh_degree, BACKGROUND)
    assert_near(image.rgb, dense.rgb, 1e-4)
    assert_same_gradients(random_loss(image.rgb), random_loss(dense.rgb), inputs)
    assert_near(image.screen_gradient.value, dense.screen_gradient(absolute=False), 1e-3)


def test_the_near_plane_is_the_views(backend):
    gaussians, view = random_scene(2)
    cut = replace(view, near=2.5)
    image = backend.project(gaussians, cut, 0).composite(backend.take(BACKGROUND))
    assert_near(image.rgb, DenseRender(gaussians, cut, 0, BACKGROUND).rgb, 1e-4)
    assert (image.rgb.cpu() - DenseRender(gaussians, view, 0, BACKGROUND).rgb).abs().max() > 0.1


@pytest.mark.parametrize("scene", ["ordinary", "opaque"])
@pytest.mark.parametrize("in_one_call", [False, True])
def test_two_composites_share_a_projection(backend, scene, in_one_call):
    gaussians, view = random_scene(3, **SCENES[scene])
    inputs = leaves(gaussians, view)
    keep = torch.rand(len(gaussians.means), generator=torch.Generator().manual_seed(0)) > 0.4
    splats, background = backend.project(gaussians, view, 2), backend.take(BACKGROUND)
    if in_one_call:
        full, thinned = splats.composite_both(background, backend.take(keep), absgrad=True)
    else:
        full = splats.composite(background, absgrad=True)
        thinned = splats.composite(background, backend.take(keep), absgrad=True).rgb
    dense, dense_thinned = (DenseRender(gaussians, view, 2, BACKGROUND, factor=factor) for factor in (None, keep))

    assert_near(full.rgb, dense.rgb, 1e-4)
    assert_near(thinned, dense_thinned.rgb, 1e-4)
    assert_same_gradients(random_loss(full.rgb, thinned), random_loss(dense.rgb, dense_thinned.rgb), inputs)
    assert_near(full.screen_gradient.value, dense.screen_gradient(absolute=True), 1e-3)


def test_opacity_can_be_raised_when_projecting(backend):
    gaussians, view = random_scene(4)
    inputs = leaves(gaussians, view)
    factor = 1.25 * (torch.arange(len(gaussians.means)) % 3 > 0)
    image = backend.project(gaussians, view, 1, factor=factor).composite(backend.take(BACKGROUND))
    dense = DenseRender(gaussians, view, 1, BACKGROUND, factor=factor)
    assert_near(image.rgb, dense.rgb, 1e-4)
    assert_same_gradients(random_loss(image.rgb), random_loss(dense.rgb), inputs)


def test_weights_and_ellipses(backend):
    gaussians, view = random_scene(5)
    pixel_map = torch.rand(view.height, view.width, generator=torch.Generator().manual_seed(0))
    splats, dense = backend.project(gaussians, view, 0), DenseRender(gaussians, view, 0, BACKGROUND)
    assert_near(splats.weigh(backend.take(pixel_map)), dense.weigh(pixel_map), 1e-4)
    for number, theirs in enumerate([*dense.centres.T, *dense.conics.T]):
        assert_near(splats.map_ellipses(lambda *parts, n=number: parts[n]), theirs.where(dense.radii > 0, 0), 1e-4)


def test_nothing_visible_gives_the_background_and_zero_gradients(backend):
    gaussians, view = random_scene(6)
    view.world_to_camera[2, 3] = -50
    inputs = leaves(gaussians, view)
    image = backend.project(gaussians, view, 3).composite(backend.take(BACKGROUND), depth=True)
    assert torch.equal(image.rgb.cpu(), BACKGROUND.expand(view.height, view.width, 3))
    assert not image.alpha.any() and not image.depth.any()
    assert not any(gradient.any() for gradient in gradients(random_loss(image.rgb), inputs))


def test_the_number_of_threads_changes_no_bit():
    gaussians, view = random_scene(7, count=3000, width=130, height=90)
    inputs = leaves(gaussians, view)
    results, threads = [], torch.get_num_threads()
    for count in (1, threads):
        torch.set_num_threads(count)
        rgb = project(gaussians, view, 3).composite(BACKGROUND).rgb
        results.append([rgb, *gradients(random_loss(rgb), inputs)])
    assert all(map(torch.equal, *results, strict=True))


def test_what_cannot_be_rendered_is_refused_by_name():
    with pytest.raises(Refusal, match="SH degree 4"):
        project(*random_scene(0), sh_degree=4)
    with pytest.raises(Refusal, match="mps"):
        check_device(torch.device("mps"))
