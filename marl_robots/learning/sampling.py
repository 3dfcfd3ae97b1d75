"""From the replay's rows to a batch: n-step returns, standardised inputs, history and sequences."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from marl_robots.core.settings import Count
from marl_robots.core.step import Observation
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.batches import Batch, GroupView, Sequences, View
from marl_robots.learning.learner import LearnerSettings
from marl_robots.learning.networks import Normaliser
from marl_robots.learning.replay import FIRST_REWARD, TAKEN, TERMINATED, Replay
from marl_robots.learning.returns import n_step_returns


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(LearnerSettings):
    replay_size: Count = 500_000
    batch_size: Count = 512
    n_step: Count = 6

    @property
    def span(self) -> int:
        """How many consecutive steps are drawn together."""
        return self.sequence_length if self.gru_size else 1

    @property
    def rows_per_world(self) -> int:
        """At least a rollout of one-step episodes, and a window."""
        least = 2 * self.rollout_length + self.history + self.span + self.n_step
        return max(math.ceil(self.replay_size / self.num_envs), least)


class Sampler:
    def __init__(self, replay: Replay, team: ActorTeam, settings: ReplaySettings) -> None:
        self._replay, self._team, self._settings = replay, team, settings
        self._dtype = settings.dtype
        self._sizes = [group.size for group in team.spec.groups]
        self.state_normaliser = Normaliser(1, len(team.spec.state))

    @torch.no_grad()
    def sample(
        self, gamma: float | Tensor, reward_factor: float | Tensor, generator: torch.Generator
    ) -> Batch:
        settings, replay = self._settings, self._replay
        past, span, n_step = settings.history - 1, settings.span, settings.n_step
        count = math.ceil(settings.batch_size / span)
        rows, outcomes = replay.draw(count, past, span + n_step, generator)
        rows, taken = rows.flatten(), outcomes[..., TAKEN]

        ahead = outcomes[past:-1].unfold(0, n_step, 1).flatten(0, 1).permute(2, 0, 1)
        returns, discounts, steps = n_step_returns(
            ahead[..., FIRST_REWARD:], ahead[..., TAKEN], ahead[..., TERMINATED], gamma
        )
        # Places in the flattened windows, where one step is `count` places.
        now = torch.arange(past * count, (past + span) * count)
        later = now + steps * count
        starts = rows.index_select(0, now)
        notes = self._by_group(replay.read("notes", starts))
        views = [self._view(rows, taken, places, notes) for places in (now, later)]
        if settings.gru_size:
            views = self._with_sequences(views, rows, taken, now, later)
        actions = replay.read("actions", starts).unsqueeze(0)
        weights = ahead[0, :, TAKEN]
        return Batch(views[0], views[1], actions, returns * reward_factor, discounts, weights)

    def _view(self, rows: Tensor, taken: Tensor, places: Tensor, notes: list[Tensor]) -> View:
        team, chosen = self._team, rows.index_select(0, places)
        seen = Observation(team.spec, self._replay.read("observations", chosen))
        frames = [self._standardised(seen)]
        within = torch.ones(len(places))
        for _ in range(self._settings.history - 1):
            places = places - taken.shape[1]
            within = within * taken.flatten()[places]
            earlier = Observation(team.spec, self._replay.read("observations", rows[places]))
            frames.append([x * within.unsqueeze(-1) for x in self._standardised(earlier)])
        features = [torch.cat(group, dim=-1).to(self._dtype) for group in zip(*frames, strict=True)]
        states = self._by_group(self._replay.read("gru_states", chosen))
        groups = [GroupView(*each) for each in zip(features, states, notes, strict=True)]
        return View(self.state_normaliser.clipped(seen.state).to(self._dtype), groups)

    def _with_sequences(
        self, views: list[View], rows: Tensor, taken: Tensor, now: Tensor, later: Tensor
    ) -> list[View]:
        """A GRU starts from its stored state, and is cleared after an episode's last row."""
        past, count = self._settings.history - 1, taken.shape[1]
        first = past * count
        unused = [torch.empty(0)] * len(self._sizes)
        whole = self._view(rows, taken, torch.arange(first, len(rows)), unused).groups
        unrolled = []
        for view, places, size in zip(views, (now, later), (len(now), len(rows)), strict=True):
            carried = taken[past:][: size // count].unsqueeze(-1)
            groups = [
                own._replace(
                    sequences=Sequences(
                        each.features[:, :size], each.gru_state[:, :count], carried, places - first
                    )
                )
                for own, each in zip(view.groups, whole, strict=True)
            ]
            unrolled.append(View(view.state, groups))
        return unrolled

    def _standardised(self, seen: Observation) -> list[Tensor]:
        return [
            actor.normaliser.clipped(seen[name].transpose(0, 1).contiguous())
            for name, actor in self._team.actors.items()
        ]

    def _by_group(self, flat: Tensor) -> list[Tensor]:
        agents = sum(self._sizes)
        by_agent = flat.view(len(flat), agents, flat.shape[1] // agents).transpose(0, 1)
        return list(by_agent.split_with_sizes(self._sizes))
