import math

import cv2
import numpy as np
import pytest
import torch

from dropoutgs_ns.edges import edge_scores, edge_strength
from dropoutgs_ns.rdr import draw_survivors, rdr_loss
from dropoutgs_ns.strategy import EdgeSplitting
from splatbase.render import Gaussians, View, project
from splatbase.render.coverage import covered_pixels
from tests.render.oracle import DenseRender, random_scene
from tests.runs import prepare

VIEW = View(torch.eye(4), 100, 100, 50, 50, 100, 100)


def round_gaussians(pixels, sigmas):
    """Facing VIEW from a depth of about 1, with places and sizes given in pixels."""
    count = len(pixels)
    means = torch.cat([(torch.as_tensor(pixels) - 50) / 100, torch.ones(count, 1)], dim=1)
    scales = (torch.as_tensor(sigmas) / 100).log().expand(count)[:, None].repeat(1, 3)
    colours = torch.randn(count, 3, generator=torch.Generator().manual_seed(0))
    tensors = (
        means,
        scales,
        torch.eye(4)[:1].repeat(count, 1),
        torch.zeros(count, 1),
        colours,
        torch.zeros(count, 0, 3),
    )
    return Gaussians(*map(torch.nn.Parameter, tensors))


@pytest.mark.parametrize("detach", [True, False])
def test_rdr_gradient_stays_near_the_dropped_gaussian(detach):
    pixels = torch.cartesian_prod(*[torch.arange(2.0, 100, 4)] * 2)
    gaussians = round_gaussians(pixels, 2.0)
    distances = (pixels - torch.tensor([30.0, 42.0])).norm(dim=1)
    full, thinned = project(gaussians, VIEW, 0).composite_both(torch.zeros(3), keep=distances > 0)
    rdr_loss(full.rgb, thinned, detach=detach).backward()
    pull = gaussians.opacities.grad.abs()[:, 0]
    assert pull[(distances > 0) & (distances < 5)].min() > 0
    # Two Gaussians' reach and SSIM's window, beyond which there is only rounding.
    assert pull[distances > 26].max() < 1e-3 * pull.max()
    assert (pull[distances == 0] == 0) == detach


def test_survivors_are_drawn_at_the_rate():
    survivors = draw_survivors(100_000, 0.3, torch.device("cpu"), torch.Generator().manual_seed(0))
    assert survivors.float().mean() == pytest.approx(0.7, abs=0.01)


def test_edge_strength_is_sobel_magnitude():
    photo = torch.rand(20, 31, 3, generator=torch.Generator().manual_seed(0))
    slopes = [cv2.Sobel(photo.mean(2).numpy(), -1, *axis, borderType=cv2.BORDER_REPLICATE) for axis in ((1, 0), (0, 1))]
    np.testing.assert_allclose(edge_strength(photo), np.hypot(*slopes) / math.sqrt(20), atol=1e-6)
    assert edge_strength(photo.round()).max() <= 1


def test_edge_scores_equal_a_brute_force_sum():
    gaussians, first = random_scene(0)
    views = [first, random_scene(1)[1]]
    edges = torch.rand(2, first.height, first.width, generator=torch.Generator().manual_seed(0))
    splats = [project(gaussians, view, 0) for view in views]
    sums = sum(DenseRender(gaussians, view, 0, 0).weigh(edge) for view, edge in zip(views, edges, strict=True))
    expected = sums / sum(map(covered_pixels, splats)).clamp_min(1)
    torch.testing.assert_close(edge_scores(zip(splats, edges, strict=True))[0], expected.float(), atol=1e-5, rtol=1e-3)


def test_covered_pixels_are_the_ellipses_area_inside_the_image():
    splats = project(round_gaussians([[50.0, 50], [0, 50], [300, 50]], 5.0), VIEW, 0)
    inside, halved, outside = covered_pixels(splats).tolist()
    assert inside == pytest.approx(math.pi * 15**2, rel=0.02)
    assert halved == pytest.approx(inside / 2, rel=0.15) and outside == 0


@pytest.mark.parametrize(("threshold", "start", "split"), [(0.002, 0, [0]), (math.inf, 0, []), (0.002, 11, [])])
def test_only_large_gaussians_on_edges_are_split(threshold, start, split):
    # Large and small on the edge, then large and small beside it.
    gaussians = round_gaussians([[50.0, 20], [50, 70], [15, 20], [15, 70]], [4.0, 1, 4, 1])
    params = dict(vars(gaussians))
    optimizers = {name: torch.optim.Adam([value]) for name, value in params.items()}
    photo = (torch.arange(100) >= 50).float()[None, :, None].expand(100, 100, 3)
    splats = project(gaussians, VIEW, 0)
    strategy = EdgeSplitting(
        edge_views=lambda: [(splats, edge_strength(photo))], edge_threshold=threshold, edge_min_radius=8,
        edge_start=start, grow_grad2d=math.inf, refine_start_iter=0, refine_every=10,
    )  # fmt: skip
    state = strategy.initialize_state()
    image = splats.composite(torch.zeros(3))
    image.rgb.sum().backward()
    strategy.observe(state, splats, image)
    strategy.refine(params, optimizers, state, step=10)
    assert len(params["means"]) == 4 + len(split)
    assert [n for n, mean in enumerate(gaussians.means) if not (params["means"] == mean).all(1).any()] == split


@pytest.mark.parametrize(
    ("settings", "renders_twice"),
    [({}, True), ({"model__rdr_weight": 0}, False), ({"model__dropout": "dropgaussian"}, False)],
)
def test_the_second_render_happens_only_for_rdr(town, tmp_path, settings, renders_twice):
    pipeline = prepare("dropoutgs", town, tmp_path, **settings).pipeline
    pipeline.model.step = 10
    assert (
        pipeline.model.get_outputs(pipeline.datamanager.train_photos[0][0])["drawing"].thinned is not None
    ) == renders_twice
    assert ("rdr_loss" in pipeline.compute_gradients(10, False)[0]) == renders_twice
