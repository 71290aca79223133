import pytest
import torch
from torchjd.aggregation import MGDA, CAGrad, PCGrad

from crossgrad_ns.reconcile import RECONCILERS, reconcile_
from crossgrad_ns.variance import decompose

every_reconciler = pytest.mark.parametrize("name", RECONCILERS)


def pairs(count=25):
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        yield torch.randn(2, 4, generator=generator).double() * torch.randn(2, 1, generator=generator).exp()


def combined(near, far, name):
    result = near.clone()
    reconcile_([result], [far], name)
    return result


@pytest.mark.parametrize(
    ("name", "oracle", "scale"),
    [("project", PCGrad(), 1), ("mgda", MGDA(epsilon=1e-9), 2), ("cagrad", CAGrad(0.5), 2 / 1.5)],
)
def test_against_torchjd(name, oracle, scale):
    for pair in pairs():
        torch.testing.assert_close(combined(*pair, name), scale * oracle(pair), atol=2e-3 * float(pair.norm()), rtol=0)


@every_reconciler
def test_symmetry_and_indifference_to_scale(name):
    for near, far in pairs():
        torch.testing.assert_close(combined(near, far, name), combined(far, near, name))
        tiny = combined(1e-12 * near.float(), 1e-12 * far.float(), name)
        torch.testing.assert_close(1e12 * tiny, combined(near, far, name).float(), atol=1e-3, rtol=1e-3)


@every_reconciler
def test_equal_gradients_give_their_sum(name):
    for near, _ in pairs():
        torch.testing.assert_close(combined(near, near, name), 2 * near)


@pytest.mark.parametrize("name", ["project", "gated", "gradnorm", "sum"])
def test_a_zero_gradient_leaves_the_other_alone(name):
    for near, far in pairs(5):
        torch.testing.assert_close(combined(near, 0 * far, name), near)


@pytest.mark.parametrize("name", ["project", "gated"])
def test_without_conflict_the_sum_is_kept(name):
    for near, far in pairs():
        far = far * (near @ far).sign()
        torch.testing.assert_close(combined(near, far, name), near + far)


@every_reconciler
@pytest.mark.parametrize("factors", [(0, 0), (0, 1), (1, -1), (1e-30, -1e-30), (1e-20, -1), (1, -3)])
def test_degenerate_gradients_stay_finite_and_small(name, factors):
    for direction, _ in pairs(5):
        result = combined(*(factor * direction.float() for factor in factors), name)
        assert result.norm() <= 3 * sum(map(abs, factors)) * direction.norm()


def test_gradnorm_gives_both_the_same_say():
    for near, far in pairs():
        cosines = [torch.cosine_similarity(combined(near, far, "gradnorm"), side, dim=0) for side in (near, far)]
        torch.testing.assert_close(*cosines)


def test_each_tensor_is_judged_alone():
    near = [torch.tensor([1.0, 0]), torch.tensor([10.0, 0])]
    reconcile_(near, [torch.tensor([-1.0, 1]), torch.tensor([10.0, 1])])
    assert [tensor.tolist() for tensor in near] == [[0.5, 1.5], [20, 1]]


@pytest.mark.parametrize("apart", [0.0, 3.0])
def test_variances_are_estimated_without_bias(apart):
    generator = torch.Generator().manual_seed(0)

    def estimate():
        near, far = torch.randn(2, 3, 50, generator=generator) * torch.tensor([0.2, 0.4])[:, None, None]
        far[:, 0] += apart
        return torch.stack(decompose(near, far, near_share=0.25))

    between, within = torch.stack([estimate() for _ in range(400)]).mean(dim=0)
    assert between == pytest.approx(0.25 * 0.75 * apart**2, abs=0.05)
    assert within == pytest.approx(50 * (0.25 * 0.2**2 + 0.75 * 0.4**2), rel=0.03)
