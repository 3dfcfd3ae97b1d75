"""Starting a new team from one that is trained already."""

import torch

from marl_robots.core.errors import UserError
from marl_robots.core.seeds import generator_for
from marl_robots.core.step import Policy, VecEnv
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.optimiser import ClippedAdam

WORLDS, STEPS, UPDATES, BATCH = 128, 200, 2000, 512
NOISE, LEARNING_RATE = 0.15, 3e-3
LOUDEST = 0.995
"""Of a message's values, before they are taken back through tanh."""


def take_over(team: ActorTeam, teacher: Policy, env: VecEnv) -> None:
    """Copy its weights. If it has none of the same shape, as a bundle has not, imitate it."""
    if isinstance(teacher, ActorTeam) and _shapes(teacher) == _shapes(team):
        team.load_state_dict(teacher.state_dict())
    elif any(actor.SEARCHES for actor in team.actors.values()):
        raise UserError(
            "This learner's actor is a search, which cannot imitate. Start it from its own run."
        )
    else:
        _imitate(team, teacher, env)


def _shapes(team: ActorTeam) -> list[object]:
    kinds = [type(actor) for actor in team.actors.values()]
    # With another way of talking, the same weights would say and hear other things.
    talk = team.method if team.spec.speakers else None
    return [
        kinds,
        talk,
        team.rounds,
        {name: tensor.shape for name, tensor in team.state_dict().items()},
    ]


def _imitate(team: ActorTeam, teacher: Policy, env: VecEnv) -> None:
    """By regression on the teacher's own play. Noise on that shows how it gets back on course."""
    generator, actors = generator_for(0, "imitation"), team.actors
    observation, memory, seen, wanted, fresh = (
        env.reset(),
        teacher.initial_memory(WORLDS),
        [],
        [],
        [],
    )
    for _ in range(STEPS):
        commands, memory = teacher.act(observation, memory)
        seen.append(observation)
        wanted.append(commands)
        spread = {name: NOISE * actor.reach.transpose(0, 1) for name, actor in actors.items()}
        step = env.step(
            {
                g: u + spread[g] * torch.randn(u.shape, generator=generator)
                for g, u in commands.items()
            }
        )
        observation = step.observation
        fresh.append(step.ended.unsqueeze(-1))
        memory = {name: own.masked_fill(fresh[-1], 0.0) for name, own in memory.items()}

    for name, actor in actors.items():
        readings, targets = (
            torch.cat([x[name] for x in each]).transpose(0, 1) for each in (seen, wanted)
        )
        actor.normaliser.update(readings)
        own, memories = team.initial_memory(WORLDS)[name], []
        actions = (targets - actor.centre) / actor.reach
        if actor.voice is not None:
            said = actions[..., -actor.voice.size :]
            said.copy_(said.clamp(-LOUDEST, LOUDEST).atanh())
        steps = zip(readings.split(WORLDS, dim=1), actions.split(WORLDS, dim=1), fresh, strict=True)
        for each, action, ended in steps:
            memories.append(own)
            # With noise on its own last actions, or it would learn just to repeat them.
            echo = action + NOISE * torch.randn(action.shape, generator=generator)
            own = actor.echoed(actor.think(each, own)[2], echo).detach().masked_fill(ended, 0.0)
        remembered = torch.cat(memories, dim=1)
        optimiser = ClippedAdam((p for n, p in actor.named_parameters() if n != "log_noise"), 1.0)
        for update in range(UPDATES):
            rows = torch.randint(readings.shape[1], (BATCH,), generator=generator)
            action = actor.best_action(actor.think(readings[:, rows], remembered[:, rows])[1])
            loss = (action - actions[:, rows]).square().mean()
            optimiser.step(loss, torch.tensor(LEARNING_RATE * (1 - update / UPDATES)))
