"""Each method's targets and losses against hand calculations, and what sets it apart."""

import math

import pytest
import torch
from games import CueGame, collected, flat_weights, make_learner, trained
from torch import distributions

import marl_robots as mr
from marl_robots.learning.action_critics import ActionCritic
from marl_robots.learning.batches import join
from marl_robots.learning.heads import CategoricalHead
from marl_robots.learning.losses import censored_log_density
from marl_robots.learning.returns import RewardScale

PAIR = [(2, 1)] * 2


class Known(ActionCritic):
    """Q as a given function of the two agents' actions."""

    def __init__(self, function, rows=1):
        super().__init__(rows)
        self.function = function

    def forward(self, view, actions):
        values = self.function(*actions.unbind(-1)).unsqueeze(-1)
        return values.expand(max(self.rows, len(values)), -1, -1)


def prepared(algo, shapes=PAIR, shared_reward=True, **settings):
    """A learner, and a batch with r = 1, discount = 0.9 and the replayed actions (0.1, -0.2)."""
    game = CueGame(8, shapes, delay=100, shared_reward=shared_reward)
    plain = {"precision": "float32", "n_step": 1, "output_penalty": 0.0}
    if algo in ("comix", "covdn"):
        del plain["output_penalty"]
    learner = make_learner(algo, game, **plain | settings)
    learner.remember(collected(learner))
    batch = learner.sampler.sample(0.9, 1.0, learner.generator)
    batch = batch._replace(rewards=torch.ones_like(batch.rewards))
    if shapes == PAIR:
        batch.actions[:] = torch.tensor([0.1, -0.2])
    return learner, batch


def always_play(team, *actions):
    head = team.actors["group_0"].head
    head.weight.data.zero_()
    head.bias.data[:, 0, 0] = torch.tensor(actions).atanh()


def target_of(learner, batch):
    seen = []
    learner.fit_critics = lambda *given: seen.append(learner.target(*given))
    learner.update_critics(batch) if hasattr(learner, "update_critics") else learner.update(batch)
    return seen[0]


def is_all(tensor, *rows):
    return torch.allclose(tensor, torch.tensor(rows).unsqueeze(1), atol=1e-4)


def test_maddpgs_target_and_losses():
    learner, batch = prepared("maddpg")
    learner.critics = [Known(lambda a, b: 10 * a + b)]
    learner.target_critics = [Known(lambda a, b: 2 * a + 3 * b)]
    always_play(learner.team, 0.3, 0.4)
    always_play(learner.target_team, 0.5, -0.5)
    target = target_of(learner, batch)
    assert is_all(target, 1 + 0.9 * (1.0 - 1.5))
    assert float(learner.critic_loss(batch, target)) == pytest.approx((0.8 - 0.55) ** 2)
    # Each agent's new action, with the other's from the replay.
    assert learner.actor_loss(batch).item() == pytest.approx(-(3 - 0.2) - (1 + 0.4))


def test_matd3_takes_the_lower_twin_at_a_smoothed_action_and_delays_its_actors():
    learner, batch = prepared("matd3", batch_size=4000)
    moved = []
    for learner.updates in range(4):
        before = flat_weights(learner.team)
        learner.update(batch)
        moved.append(not torch.equal(before, flat_weights(learner.team)))
    assert moved == [True, False, True, False]
    learner.target_critics = [Known(lambda a, b: a + 1), Known(lambda a, b: a)]
    always_play(learner.target_team, 0.25, 0.0)
    noise = (target_of(learner, batch) - 1) / 0.9 - 0.25
    assert float(noise.abs().max()) == pytest.approx(0.5, abs=1e-4)
    assert (float(noise.mean()), float(noise.std())) == pytest.approx((0, 0.2), abs=0.01)


def test_m3ddpg_moves_the_others_against_each_agent_in_target_and_actor_loss():
    learner, batch = prepared("m3ddpg", adversary_step=0.1)
    learner.critics = learner.target_critics = [Known(lambda a, b: 2 * a - 3 * b, rows=2)]
    always_play(learner.team, 0.3, 0.4)
    always_play(learner.target_team, 0.5, -0.5)
    assert is_all(target_of(learner, batch), 1 + 0.9 * (1 + 1.2), 1 + 0.9 * (0.8 + 1.5))
    assert learner.actor_loss(batch).item() == pytest.approx(-(0.6 + 0.3) - (0 - 1.2))


def test_m3ddpgs_perturbation_lowers_q_by_a_step_of_the_same_length_for_unlike_agents():
    learner, batch = prepared("m3ddpg", [(2, 1), (3, 3), (2, 1)], adversary_step=1e-3)
    critic, actions = learner.critics[0], batch.actions * 0.9
    worse = learner.worsened(critic, batch.now, actions)
    assert (critic.value(batch.now, worse) < critic.value(batch.now, actions)).float().mean() > 0.98
    lengths = [part.norm(dim=-1) for part in (worse - actions).split([1, 1, 3], dim=-1)]
    assert torch.allclose(torch.stack(lengths).mT, 1e-3 * (1 - torch.eye(3))[:, None], atol=1e-6)


@pytest.mark.parametrize("shared", [True, False])
def test_masacs_target_and_actor_loss(shared):
    learner, batch = prepared("masac", shared_reward=shared, initial_temperature=0.5)
    twins = [Known(lambda a, b: a + b + 7, 2 - shared), Known(lambda a, b: a + b, 2 - shared)]
    learner.critics = learner.target_critics = twins
    size = len(batch.weights)
    drawn = torch.tensor([0.5, 0.25]).expand(1, size, 2), torch.tensor([[-1.0], [-3.0]])
    learner.sample = lambda outputs: (drawn[0], drawn[1].expand(2, size))
    bonuses = [2.0] if shared else [0.5, 1.5]
    assert is_all(target_of(learner, batch), *(1 + 0.9 * (0.75 + each) for each in bonuses))
    assert learner.actor_loss(batch).item() == pytest.approx(-2 - 0.75 * len(bonuses))
    # Both agents have more entropy than is asked for.
    assert (learner.temperatures.logs.exp() < 0.5).all()


def test_a_soft_actors_density_is_that_of_a_gaussian_through_tanh():
    actor = prepared("masac", [(2, 3)])[0].team.actors["group_0"]
    outputs = torch.tensor([0.3, -0.6, 0.0, -1.25, -1.25, -1.25]).expand(1, 50, 6)
    actions, found = actor.sample(outputs, torch.randn(1, 50, 3))
    gaussian = distributions.Normal(outputs[..., :3], math.exp(-2))
    oracle = distributions.TransformedDistribution(gaussian, distributions.TanhTransform())
    assert torch.allclose(found, oracle.log_prob(actions).sum(dim=-1), atol=1e-3)


def test_the_temperature_brings_the_entropy_to_its_target():
    settings = {"target_spread": 0.2, "temperature_rate": 0.1}
    learner = make_learner("masac", CueGame(32, PAIR), learning_rate=0.01, **settings)
    batch = trained(learner, 40).sampler.sample(0.9, 1.0, learner.generator)
    densities = torch.cat([learner.sample(learner.team.review(batch.now))[1] for _ in range(20)])
    wanted = float(distributions.Normal(0, 0.2).entropy())
    assert -densities[:, batch.weights.bool()].mean().item() == pytest.approx(wanted, abs=0.15)


def test_in_hasac_each_agent_meets_the_updated_actions_of_those_before_it():
    learner, batch = prepared(
        "hasac", learning_rate=3.0, saturation_penalty=0.0, initial_temperature=1e-9
    )
    learner.team.actors["group_0"].head.bias.data[..., 1] = -50.0
    met = []
    learner.critics = [Known(lambda a, b: met.append([a.detach(), b.detach()]) or a + b)]
    orders = set()
    for _ in range(8):
        always_play(learner.team, 0.0, 0.0)
        learner.update_actors(batch)
        first, second = ([float(each.mean()) > 0.3 for each in turn] for turn in met[-2:])
        assert (sum(first), sum(second)) == (0, 1)
        orders.add(tuple(second))
    assert len(orders) == 2


def test_the_joint_gradient_leaves_a_point_where_per_agent_gradients_stall():
    """Q = a * b rises along the diagonal, but is flat in a wherever the replayed b is 0."""
    reached = {}
    for algo in ("maddpg", "facmac"):
        learner, batch = prepared(algo, learning_rate=0.03)
        learner.critics = [Known(lambda a, b: a * b)]
        batch.actions.zero_()
        always_play(learner.team, 0.01, 0.01)
        for _ in range(60):
            learner.update_actors(batch)
        reached[algo] = float(learner.act(learner.team, batch.now).prod(dim=-1).mean())
    assert reached["maddpg"] == pytest.approx(1e-4)
    assert reached["facmac"] > 0.9


@pytest.mark.parametrize(
    ("mixer", "monotonic"), [("sum", True), ("monotonic", True), ("non-monotonic", False)]
)
def test_only_the_non_monotonic_mixer_has_negative_gradients(mixer, monotonic):
    critic = prepared("facmac", [(2, 1)] * 3, mixer=mixer)[0].critics[0]
    for weight in critic.parameters():
        weight.data.normal_()
    utilities = (5 * torch.randn(3, 500, 1)).requires_grad_()
    (gradient,) = torch.autograd.grad(
        critic.mix(utilities, torch.randn(1, 500, 4)).sum(), utilities
    )
    assert bool((gradient >= 0).all()) == monotonic
    assert gradient.any()


def test_the_mixers_by_hand():
    utilities, state = torch.tensor([[[1.0]], [[-2.0]]]), torch.zeros(1, 1, 3)
    assert prepared("facmac", mixer="sum")[0].critics[0].mix(utilities, state).item() == -1
    for mixer, hidden in (("monotonic", math.expm1(2 - 6 + 0.5)), ("non-monotonic", -8.5)):
        critic = prepared("facmac", mixer=mixer, mixer_width=1)[0].critics[0]
        # With the 1 that is added to each weight: W1 = (2, -3), w2 = -1; b1 = 0.5 and b2 = 10.
        critic.hypernetwork.head.bias.data[0, 0] = torch.tensor([1, -4, -2, 0.5, 10])
        assert critic.mix(utilities, state).item() == pytest.approx(hidden + 10)


def test_the_search_comes_close_to_the_best_action_on_a_grid():
    learner, _ = prepared("covdn", [(2, 2)])
    actor = learner.team.actors["group_0"]
    outputs = torch.randn(1, 200, sum(actor.sizes))
    grid = torch.cartesian_prod(*[torch.linspace(-1, 1, 21)] * 2)
    values = torch.cat([actor.utility(outputs, a.expand(1, 200, 2)) for a in grid])
    found = actor.utility(outputs, actor.best_action(outputs))
    assert ((values.amax(0) - found) / (values.amax(0) - values.amin(0))).mean() < 0.05


def test_covdns_target_is_the_target_networks_sum_at_the_current_best_actions():
    learner, batch = prepared("covdn")
    for weight in learner.target_team.parameters():
        weight.data.normal_(std=0.3)
    current, older = learner.team.actors["group_0"], learner.target_team.actors["group_0"]
    features = batch.later.groups[0].features
    best = current.best_action(current.outputs(features, None)[0])
    utilities = older.utility(older.outputs(features, None)[0], best)[..., 0]
    assert torch.allclose(target_of(learner, batch), 1 + 0.9 * (utilities[0] + utilities[1]))


def test_an_inferred_policy_approaches_the_true_one_and_makes_the_others_targets():
    settings = {"precision": "float32", "initial_noise": 0.3, "learning_rate": 0.01}
    learner = make_learner("maddpg", CueGame(64, PAIR), infer_policies=True, **settings)
    learner.update_actors = lambda batch: None
    learner.team.actors["group_0"].head.weight.data.normal_(std=0.15)

    def gap():
        batch = learner.sampler.sample(0.9, 1.0, learner.generator)
        miss = learner.act(learner.inferred, batch.now) - learner.act(learner.team, batch.now)
        return float(miss[0, batch.weights.bool()].abs().mean()), batch

    learner.remember(collected(learner))
    before, _ = gap()
    trained(learner, 8)
    after, batch = gap()
    assert after < 0.04 < before / 3
    always_play(learner.target_team, 0.9, 0.8)
    guess, targets = learner.act(learner.inferred, batch.later)[0], learner.next_actions(batch)
    assert is_all(targets.diagonal(dim1=0, dim2=2).T, 0.9, 0.8)
    assert torch.equal(targets[0, :, 1], guess[:, 1].clamp(-1, 1))


def test_a_sub_policy_plays_whole_episodes_and_learns_only_from_its_own():
    learner = make_learner("maddpg", CueGame(32, PAIR, delay=3), ensemble_size=3, batch_size=256)
    teams = [learner.team, *learner.team.others]
    for number, team in enumerate(teams):
        always_play(team, *[number / 4] * 2)
    learner.remember(rollout := collected(learner))
    made = rollout.decisions["group_0"]
    assert torch.allclose(made.outputs.tanh(), made.notes / 4, atol=0.01)
    playing = made.notes.view(2, 4, 4, 32)
    assert (playing == playing[:, :, :1]).all()
    for one, other in ((playing[0], playing[1]), (playing[:, 0], playing[:, 1])):
        assert 0.5 < (one != other).float().mean() < 0.8

    batch = learner.sampler.sample(0.9, 1.0, learner.generator)
    only = batch._replace(weights=batch.weights * (batch.now.groups[0].notes[0, :, 0] == 1))
    biases = [team.actors["group_0"].head.bias for team in teams]
    gradients = torch.autograd.grad(learner.actor_loss(only), biases)
    assert [bool(each[0].any()) for each in gradients] == [False, True, False]


def test_fingerprints_are_those_of_the_time_of_play_and_reach_the_critic():
    for fingerprints in (True, False):
        noise = {"initial_noise": 0.5, "final_noise": 0.1}
        learner = make_learner("iddpg", CueGame(8, PAIR, 100), fingerprints=fingerprints, **noise)
        batch = trained(learner, 2).sampler.sample(0.9, 1.0, learner.generator)
        notes = batch.now.groups[0].notes
        assert torch.allclose(notes[0, :, :2].unique(dim=0), torch.tensor([[0, 0.5], [0.5, 0.3]]))
        before = learner.critics[0].value(batch.now, batch.actions)
        notes += 1
        assert (
            torch.equal(before, learner.critics[0](batch.now, batch.actions)[..., 0])
            != fingerprints
        )


def test_importance_weights_by_hand():
    learner, batch = prepared("iddpg", [(2, 1)] * 3, initial_noise=0.5)
    assert (learner.importance(batch) - 1).abs().mean() < 0.03
    always_play(learner.team, 0.0, 0.5, 0.0)
    batch.actions.zero_()
    # Against these densities, the three agents' ratios are e^2, e^-0.5 and e^-20.
    batch.now.groups[0].notes[..., 2] = torch.tensor([[-2.0], [0.0], [20.0]]) - math.log(0.5)
    assert is_all(learner.importance(batch), 0.01, 0.01, 2.0)
    batch.now.groups[0].notes[2, :, 2] -= 19
    assert is_all(learner.importance(batch), math.exp(-0.75), math.exp(0.5), 2.0)


def test_the_penalties_on_an_actors_outputs_by_hand():
    learner, batch = prepared(
        "maddpg", output_penalty=2.0, saturation_penalty=3.0, initial_noise=0.5
    )
    outputs = torch.tensor([1.0, -7.5]).view(2, 1, 1).expand(-1, len(batch.weights), -1)
    assert learner.penalty([outputs], batch).item() == pytest.approx(0.5 * 57.25 + 3 * 2**2)


@pytest.mark.parametrize("correlation", [0.0, 0.7])
def test_exploration_noise_is_standard_normal_with_the_correlation_asked_for(correlation):
    noise = make_learner("maddpg", CueGame(5000, PAIR), noise_correlation=correlation).exploration
    before, after = [noise.draw("group_0").clone() for _ in range(9)][-2:]
    found = (after.std(), (before * after).mean())
    assert tuple(map(float, found)) == pytest.approx((1, correlation), abs=0.03)


def test_a_clipped_action_has_the_probability_of_the_tail():
    found = censored_log_density(torch.tensor([[1.0], [-1.0]]), *[torch.tensor(0.5)] * 2).exp()
    assert found.tolist() == pytest.approx([0.158655, 0.001350], abs=1e-5)


def test_the_categorical_target_by_hand():
    head = CategoricalHead(3)
    later = torch.tensor([0.2, 0.3, 0.5]).log().expand(1, 3, 3)
    target = head.target(later, torch.tensor([[1.0, 1.0, 99.0]]), torch.tensor([0.5, 0.0, 1.0]))
    # The atoms -5, 0 and 5 move to -1.5, 1 and 3.5; then all to 1; then past the end.
    expected = [[0.06, 0.14 + 0.24 + 0.15, 0.06 + 0.35], [0, 0.8, 0.2], [0, 0, 1]]
    assert torch.allclose(target[0], torch.tensor(expected), atol=1e-6)
    assert head.value(later)[0, 0].item() == pytest.approx(1.5)
    assert head.error(later, target)[0, 2].item() == pytest.approx(math.log(2))


def test_rewards_are_scaled_by_the_size_of_returns_and_kept_within_the_support():
    scale, started = RewardScale(1, 1), torch.tensor([[True], [False], [True]])
    assert RewardScale(1, 1).factor == 1
    scale.update(torch.full((1, 3, 1), 2.0), started, 0.5)
    assert scale.factor == pytest.approx((17 / 3) ** -0.5)
    scale.update(torch.eye(100)[:1, :, None] * 1000, torch.ones(100, 1, dtype=torch.bool), 0.5)
    assert scale.factor == pytest.approx(5 / 1000)
    for _ in range(6000):
        scale.update(torch.ones(1, 1, 1), started[:1], 0.5)
    assert scale.factor == pytest.approx(1, rel=0.05)


def test_one_agents_reward_never_moves_anothers_action():
    learner, batch = prepared("masac", shared_reward=False)
    actions = batch.actions.requires_grad_()
    (gradient,) = torch.autograd.grad(
        learner.critics[0].value(batch.now, actions)[0].sum(), actions
    )
    assert gradient.any(dim=1).tolist() == [[True, False]]


def advantages_in(game, iterations, **settings):
    learner = make_learner("coma", game, precision="float32", learning_rate=0.01, **settings)
    learner.update_actors = lambda *given: None
    rollout = collected(trained(learner, iterations))
    features = [learner.critic.features(x, torch.float32) for x in learner.critic_inputs(rollout)]
    return learner.estimate(rollout, *features)[0], rollout


def test_the_counterfactual_advantage_averages_to_zero_under_any_critic():
    advantages, _ = advantages_in(CueGame(512), 1, return_share=0.0)
    assert advantages.shape == (3, 512 * 16)
    assert (advantages.mean(dim=1).abs() < 0.04 * advantages.std(dim=1)).all()


@pytest.mark.parametrize("return_share", [0.0, 1.0])
def test_it_credits_only_the_agent_that_affects_the_reward(return_share):
    game = CueGame(32, PAIR)
    honest = game.step

    def step(actions, cut):
        return honest(actions)._replace(reward=actions["group_0"][:, 1].expand(-1, 2))

    game.step = step
    advantages, rollout = advantages_in(game, 30, return_share=return_share, baseline_draws=200)
    played = join([rollout.decisions["group_0"].actions])[0].clamp(-1, 1)
    assert advantages[0].abs().mean() < 0.03
    assert (advantages[1] - played[:, 1]).abs().mean() < 0.05 < played[:, 1].abs().mean() / 5


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("hasac", {"share_weights": True}, "cannot share weights"),
        ("comix", {"mixer": "non-monotonic"}, "expected 'sum' or 'monotonic'"),
        ("comix", {"search_elites": 999}, "between 2 and"),
        ("covdn", {"search_rounds": 10**9}, "actions at most"),
        ("facmac", {"atoms": 51}, "Unknown learner setting"),
        ("masac", {"atoms": 10**9}, "less than or equal to 1001"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(algo, settings, message):
    with pytest.raises(mr.UserError, match=message):
        make_learner(algo, CueGame(1), **settings)
