"""Batches from the replay, against a plain list of all that happened."""

import pytest
import torch
from games import CueGame, collected, make_learner, team_spec

from marl_robots.core.recording import Recorder
from marl_robots.core.step import Observation, Step, flatten_actions
from marl_robots.learning.batches import join, ownership, split

GAMMA = 0.9


class Diary:
    """Episodes end at random in each of the three ways. Each observation is a new number."""

    term_names, max_steps, recorder = (), None, Recorder()

    def __init__(self, worlds, seed=0):
        self.spec, self.num_envs = team_spec([(1, 1), (2, 2), (1, 1)], 1, False), worlds
        self.generator, self.issued = torch.Generator().manual_seed(seed), 0
        self.steps, self.previous = {}, {}

    def fresh(self):
        self.issued += self.num_envs
        return torch.arange(self.issued - self.num_envs, self.issued) + 1.0

    def shown(self, numbers):
        return Observation(self.spec, numbers[:, None].repeat(1, len(self.spec.channels)) / 1e3)

    def reset(self):
        self.now = self.fresh()
        return self.shown(self.now)

    def step(self, actions, cut=None):
        luck = torch.rand(self.num_envs, generator=self.generator)
        terminated, truncated, diverged = luck < 0.1, luck > 0.8, luck > 0.95
        reward, last = torch.randn(self.num_envs, 3, generator=self.generator), self.fresh()
        flat = flatten_actions(self.spec, self.num_envs, actions)
        for world in (~diverged).nonzero().flatten():
            before, after = int(self.now[world]), int(last[world])
            self.steps[before] = (flat[world], reward[world, [0, 2, 1]], after, terminated[world])
            self.previous[after] = before
        self.now = self.fresh().where(terminated | truncated, last)
        ends = (terminated, truncated, diverged)
        return Step(self.shown(self.now), self.shown(last), reward, *ends, reward[:, :0])

    def state_dict(self):
        return {}

    def load_state_dict(self, stored):
        return None


def filled(env, rollouts, algo="maddpg", **settings):
    learner = make_learner(algo, env, precision="float32", **{"rollout_length": 5, **settings})
    for _ in range(rollouts):
        learner.replay.add(collected(learner))
    return learner


def numbers(x):
    return (x * 1e3).round().long().tolist()


def check(diary, batch, n_step, history):
    """Returns the observations that the batch's steps start from."""
    starts, ends = numbers(batch.now.state[0, :, 0]), numbers(batch.later.state[0, :, 0])
    assert batch.weights.tolist().count(1.0) > len(starts) / 3
    for row in batch.weights.nonzero().flatten().tolist():
        at, total, discount = starts[row], torch.zeros(3), 1.0
        assert torch.allclose(batch.actions[0, row], diary.steps[at][0])
        for _ in range(n_step):
            if at in diary.steps:
                _, reward, at, terminated = diary.steps[at]
                total, discount = total + discount * reward, discount * GAMMA * (not terminated)
        assert ends[row] == at
        assert batch.rewards[:, row].tolist() == pytest.approx((2 * total).tolist(), abs=1e-5)
        assert float(batch.discounts[row]) == pytest.approx(discount)
        for view, newest in ((batch.now, starts[row]), (batch.later, at)):
            past = [newest]
            while len(past) < history:
                past.append(diary.previous.get(past[-1], 0))
            assert numbers(view.groups[0].features[1, row]) == past
    return {start for start, weight in zip(starts, batch.weights, strict=True) if weight}


@pytest.mark.parametrize("gru_size", [0, 2])
@pytest.mark.parametrize("rollouts", [1, 30], ids=["new", "wrapped"])
@pytest.mark.parametrize(("n_step", "history"), [(1, 1), (3, 1), (4, 3)])
def test_every_row_is_what_happened(n_step, history, rollouts, gru_size):
    diary = Diary(3, seed=n_step)
    memory = {"history": history, "gru_size": gru_size, "sequence_length": 3}
    learner = filled(diary, rollouts, n_step=n_step, replay_size=90, batch_size=900, **memory)
    seen = check(diary, learner.sampler.sample(GAMMA, 2.0, learner.generator), n_step, history)
    assert max(diary.steps) in seen
    assert seen == set(diary.steps) if rollouts == 1 else 50 < len(seen) < 90


def test_an_episode_lost_on_resume_is_not_joined_to_the_next():
    diary = Diary(8)
    learner = filled(diary, 1, n_step=3, history=2, batch_size=900)
    learner.load_state_dict(learner.state_dict())
    learner.replay.add(collected(learner))
    batch = learner.sampler.sample(GAMMA, 2.0, learner.generator)
    assert check(diary, batch, 3, 2) == set(diary.steps)


def test_each_observation_is_stored_once_and_only_filled_rows_are_saved():
    learner = filled(Diary(1), 4, n_step=3, history=3, replay_size=10_000)
    stored = learner.replay.state_dict()["observations"]
    assert len(set(numbers(stored[0, :, 0]))) == stored.shape[1] < 40
    assert stored.untyped_storage().nbytes() == 4 * stored.numel()


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_replayed_gru_gives_the_outputs_that_it_gave_in_play(n_step):
    diary, played = Diary(3), {}
    memory = {"gru_size": 4, "history": 2, "sequence_length": 6}
    learner = filled(diary, 0, n_step=n_step, replay_size=90, batch_size=600, **memory)
    for weight in learner.team.parameters():
        weight.data.normal_()
    actor = learner.team.actors["group_0"]
    for _ in range(12):
        learner.replay.add(rollout := collected(learner))
        made, last = rollout.decisions["group_0"], rollout.last_observation
        after = actor.think(last["group_0"].transpose(0, 1), made.next_memory)[1]
        for seen, outputs in ((last, after), (rollout.observation, made.outputs)):
            played.update(zip(numbers(seen.state[:, 0]), outputs.unbind(1), strict=True))
    batch = learner.sampler.sample(GAMMA, 1.0, learner.generator)
    kept = batch.weights.bool()
    for view in (batch.now, batch.later):
        expected = torch.stack([played[n] for n in numbers(view.state[0, kept, 0])], dim=1)
        assert torch.allclose(learner.team.review(view)[0][:, kept], expected, atol=1e-4)


def test_joint_actions_follow_the_specs_columns():
    spec = CueGame(1).spec
    by_group = [torch.tensor([[[1.0]], [[2.0]]]), torch.tensor([[[3.0, 4.0, 5.0]]])]
    joint = join(by_group)
    assert joint.tolist() == [[[1, 2, 3, 4, 5]]]
    assert all(map(torch.equal, split(spec, joint), by_group))
    owned = joint.where(ownership(spec), 0)[:, 0].tolist()
    assert owned == [[1, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0, 3, 4, 5]]
