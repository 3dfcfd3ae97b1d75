import pytest
import torch

from marl_robots.learning.losses import (
    clipped_surrogate_loss,
    gaussian_log_density,
    saturation_loss,
    value_loss,
)
from marl_robots.learning.returns import generalised_advantages, standardise


def advantages(rewards, values, next_values, terminated, ended, diverged=None, lam=0.5):
    diverged = torch.zeros_like(ended) if diverged is None else diverged
    masks = {"terminated": terminated, "ended": ended, "diverged": diverged}
    return generalised_advantages(rewards, values, next_values, **masks, gamma=0.9, gae_lambda=lam)


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    values = torch.tensor([[[2.0, 2.0], [100.0, 100.0]]])
    ended = torch.tensor([[True, True], [False, False]])
    terminated = torch.tensor([[False, True], [False, False]])
    found = advantages(torch.ones(1, 2, 2), values, torch.full((1, 2, 2), 10.0), terminated, ended)
    assert (found + values)[0, 0].tolist() == [10.0, 1.0]


@pytest.mark.parametrize("shape", [(3, 3, 3), (3, 5, 2), (1, 7, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_against_the_definition_for_any_shape(shape, seed):
    torch.manual_seed(seed)
    rewards, values, following = torch.randn(3, *shape)
    kind = torch.randint(8, shape[1:])
    terminated, diverged, ended = kind == 0, kind == 1, kind <= 2
    found = advantages(rewards, values, following, terminated, ended, diverged)
    for row, start, world in torch.cartesian_prod(*map(torch.arange, shape)).tolist():
        expected = 0.0
        for step in range(start, shape[1]):
            if diverged[step, world]:
                break
            at = (row, step, world)
            future = 0.0 if terminated[step, world] else 0.9 * following[at]
            expected += 0.45 ** (step - start) * (rewards[at] + future - values[at])
            if ended[step, world]:
                break
        assert found[row, start, world] == pytest.approx(float(expected), abs=1e-5)


def test_standardising_leaves_out_what_has_no_weight():
    found = standardise(torch.tensor([[1.0, 1e6, 3.0]]), torch.tensor([1.0, 0.0, 1.0]))
    assert found.tolist() == [[-1.0, 0.0, 1.0]]


def test_log_density_ratios_match_torchs_normal():
    torch.manual_seed(0)
    action, mean, other, log_std = torch.randn(4, 2, 5, 3)
    found = gaussian_log_density(action, mean, log_std) - gaussian_log_density(
        action, other, 0 * mean
    )
    normal = torch.distributions.Normal
    expected = normal(mean, log_std.exp()).log_prob(action) - normal(other, 1).log_prob(action)
    assert torch.allclose(found, expected.sum(dim=-1), atol=1e-4)


def test_the_clipped_surrogate_by_hand():
    ratio = torch.tensor([[1.5, 0.5, 1.5, 0.5]], requires_grad=True)
    loss = clipped_surrogate_loss(ratio, torch.tensor([[2.0, 2.0, -2.0, -2.0]]), clip=0.2)
    loss.backward()
    assert loss.item() == pytest.approx(-(2.4 + 1.0 - 3.0 - 1.6) / 4)
    assert ratio.grad.tolist() == [[0.0, -0.5, 0.5, 0.0]]


def test_the_value_loss_by_hand():
    assert (
        value_loss(torch.tensor([[1.0, 5.0]]), torch.tensor([[3.0, 0.0]]), torch.tensor([1, 0]))
        == 2
    )


def test_the_saturation_loss_by_hand():
    assert saturation_loss(torch.tensor([[[-3.0, 0.9], [1.0, 2.0]]])) == (4 + 1) / 2
