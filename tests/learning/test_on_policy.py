import pytest
import torch
from games import (
    ON_POLICY,
    CueGame,
    collected,
    cue_return,
    flat_weights,
    make_learner,
    spoil_world_3,
    trained,
)

import marl_robots as mr
from marl_robots.learning.on_policy import Experience

ITERATIONS = 40
MEMORIES = [{}, {"history": 3}, {"gru_size": 8, "sequence_length": 4}]


def learned_return(algo, game, **settings):
    quick = {"rollout_length": 12, "minibatch_size": 192, "learning_rate": 0.01, "epochs": 3}
    learner = make_learner(algo, CueGame(64, **game), **quick, **settings)
    return cue_return(trained(learner, ITERATIONS), **game)


@pytest.mark.parametrize("shared_reward", [True, False])
@pytest.mark.parametrize("algo", ON_POLICY)
def test_unlike_agents_find_the_known_optimum(algo, shared_reward):
    assert learned_return(algo, {"shared_reward": shared_reward}) > -0.01


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("algo", ["ippo", "mappo"])
def test_shared_weights_find_it_too(algo, precision):
    assert learned_return(algo, {}, share_weights=True, precision=precision) > -0.01


@pytest.mark.parametrize("memory", MEMORIES, ids=["none", "history", "gru"])
@pytest.mark.parametrize("algo", ON_POLICY)
def test_only_an_actor_with_memory_recalls_a_cue(algo, memory):
    earned = learned_return(algo, {"delay": 2, "shapes": [(2, 1)] * 2}, **memory)
    assert earned > -0.03 if memory else earned < -0.2


@pytest.mark.parametrize("memory", MEMORIES, ids=["none", "history", "gru"])
def test_replaying_a_rollout_gives_ratios_of_one(memory):
    learner = make_learner("mappo", CueGame(8, delay=2), precision="float32", **memory)
    learner.iterate(0.0, 100)
    for weight in learner.team.parameters():
        weight.data.normal_(std=0.3)
    rollout = collected(learner, 16)
    for name, actor in learner.team.actors.items():
        made = rollout.decisions[name]
        experience = Experience(made, learner.log_densities(name, made), None)
        for batch in (*learner.minibatches(rollout.ended), learner.whole_rollout(rollout.ended)):
            ratio, _ = learner.replay(actor, experience, batch)
            assert torch.allclose(ratio, torch.ones_like(ratio), atol=1e-4)


def test_memory_is_cleared_for_a_new_episode():
    learner = make_learner("mappo", CueGame(2, delay=2), history=2, gru_size=4)
    memory = collected(learner, 6).decisions["group_0"].memory
    assert memory.unflatten(1, (6, 2)).any(dim=(0, 2, 3)).tolist() == [False, True, True] * 2


def test_a_perfect_critic_far_from_zero_gives_no_advantage():
    learner = make_learner("mappo", CueGame(4, delay=50), gamma=0.99)
    rollout, critic = collected(learner, 8), learner.critic
    rollout.rewards.fill_(10.0)
    critic.returns.update(torch.tensor([[[900.0], [1100.0]]]))
    critic.networks[0].head.weight.data.zero_()
    features = critic.features(critic.inputs(rollout.observation, {}), torch.float32)
    advantages, returns = learner.estimate(rollout, features, features)
    assert advantages.abs().max() < 1e-3
    assert torch.allclose(returns, torch.tensor(1000.0))


def test_only_the_central_critic_reads_the_state():
    for algo, reads_state in (("ippo", False), ("mappo", True)):
        learner = make_learner(algo, CueGame(4))
        critic, seen, memory = learner.critic, learner.env.reset(), learner.team.initial_memory(4)
        before = critic(critic.features(critic.inputs(seen, memory), torch.float32))
        seen.state.add_(1.0)
        after = critic(critic.features(critic.inputs(seen, memory), torch.float32))
        assert torch.equal(before, after) != reads_state


def test_happo_weights_each_agent_by_the_finished_ratios_of_those_before_it():
    learner = make_learner("happo", CueGame(8), precision="float32", learning_rate=0.01)
    turns, policy_loss = {}, learner.policy_loss

    def spy(actor, experience, batch):
        turns.setdefault(actor, (experience, flat_weights(actor)))
        return policy_loss(actor, experience, batch)

    learner.policy_loss = spy
    rollout = collected(learner, 16)
    initial = {turn.actor: flat_weights(turn.actor) for turn in learner.turns.all}
    experience = {
        name: Experience(
            made, learner.log_densities(name, made), torch.ones(made.actions.shape[:2])
        )
        for name, made in rollout.decisions.items()
    }
    learner.update_actors(experience, rollout.ended)

    product = torch.ones(1, 128)
    assert len(turns) == 3
    for actor, (own, weights_at_its_turn) in turns.items():
        assert torch.equal(weights_at_its_turn, initial[actor])
        assert torch.allclose(own.advantages, product, atol=1e-4)
        mean, _ = actor.outputs(own.decisions.features, None)
        now = torch.distributions.Normal(mean, actor.log_noise.exp())
        then = torch.distributions.Normal(own.decisions.outputs, learner.settings.initial_noise)
        change = now.log_prob(own.decisions.actions) - then.log_prob(own.decisions.actions)
        product = product * change.sum(dim=-1).exp()
    assert (product - 1).abs().max() > 0.05


def test_happo_refuses_shared_weights():
    with pytest.raises(mr.UserError, match="cannot share weights"):
        make_learner("happo", CueGame(1), share_weights=True)


@pytest.mark.parametrize("algo", ON_POLICY)
def test_nothing_is_learned_from_a_diverged_step(algo):
    def weights(garbage):
        learner = trained(make_learner(algo, spoil_world_3(CueGame(8, delay=5), garbage)), 1)
        return flat_weights(learner.team, learner.critic)

    assert torch.equal(weights(0.0), weights(1e6))


def test_saturated_actions_and_constant_inputs_keep_updates_finite():
    learner = make_learner("mappo", CueGame(8), learning_rate=1.0, initial_noise=1e-4)
    for actor in learner.team.actors.values():
        actor.head.bias.data.fill_(50.0)
    for _ in range(5):
        learner.iterate(0.0, 100)
    assert flat_weights(learner.team).isfinite().all()


def test_a_rollout_larger_than_memory_is_refused():
    with pytest.raises(mr.UserError, match=r"GB of memory.*rollout_length"):
        make_learner("mappo", CueGame(8), rollout_length=10**10)


def test_the_warm_up_lengthens_episodes_and_the_horizon_up_to_the_tasks_own():
    warmup = {"warmup_steps": 256, "warmup_episode_steps": 4, "warmup_gamma": 0.5, "gamma": 0.9}
    learner = make_learner("mappo", mr.make("cheetah-2x3", 8, max_episode_steps=16), **warmup)
    seen, collect = [], learner.collector.collect

    def spy(decide, length):
        rollout, horizon = collect(decide, length), int(learner.collector._horizon)
        seen.append((horizon, round(float(learner.gamma), 6), int(rollout.ended.sum())))
        assert not rollout.terminated.any()
        return rollout

    learner.collector.collect = spy
    for _ in range(3):
        learner.iterate(0.0, 100)
    assert seen == [(4, 0.5, 32), (8, 0.7, 16), (16, 0.9, 8)]


def test_worlds_do_not_all_end_together():
    learner = make_learner("mappo", mr.make("cheetah-2x3", 64, max_episode_steps=8))
    assert collected(learner, 16, horizon=8).ended.sum(dim=1).max() < 32
