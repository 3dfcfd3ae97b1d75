"""Prints the steps per second of skrl's MAPPO on MaMuJoCo's HalfCheetah 2x3.

The argument is our learner's settings as JSON. skrl has no parallel PettingZoo env, so a batch
as large as ours comes from one world.
"""

import json
import sys
import time
from itertools import pairwise

import torch
from gymnasium_robotics import mamujoco_v1
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.multi_agents.torch.mappo import MAPPO
from skrl.trainers.torch import SequentialTrainer

OPTIONAL_PARTS = (
    "learning_rate_scheduler",
    "observation_preprocessor",
    "state_preprocessor",
    "value_preprocessor",
)


def mlp(*sizes):
    layers = [
        part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.SiLU())
    ]
    return torch.nn.Sequential(*layers[:-1])


class Actor(GaussianMixin, Model):
    def __init__(self, widths, **spaces):
        Model.__init__(self, **spaces)
        GaussianMixin.__init__(self, clip_actions=True)
        self.net = mlp(self.num_observations, *widths, self.num_actions)
        self.log_std = torch.nn.Parameter(torch.zeros(self.num_actions))

    def compute(self, inputs, role):
        return self.net(inputs["observations"]), {"log_std": self.log_std}


class Critic(DeterministicMixin, Model):
    def __init__(self, widths, **spaces):
        Model.__init__(self, **spaces)
        DeterministicMixin.__init__(self)
        self.net = mlp(self.num_states, *widths, 1)

    def compute(self, inputs, role):
        return self.net(inputs["states"]), {}


settings = json.loads(sys.argv[1])
size = settings["num_envs"] * settings["rollout_length"]
raw = mamujoco_v1.parallel_env("HalfCheetah", "2x3", agent_obsk=1)
raw.state_space = raw.single_agent_env.observation_space
raw.state_spaces = dict.fromkeys(raw.possible_agents, raw.state_space)
env = wrap_env(raw, wrapper="pettingzoo")
models = {}
for agent in env.possible_agents:
    spaces = {
        "observation_space": env.observation_spaces[agent],
        "state_space": env.state_spaces[agent],
        "action_space": env.action_spaces[agent],
    }
    models[agent] = {
        "policy": Actor(settings["actor_widths"], **spaces),
        "value": Critic(settings["critic_widths"], **spaces),
    }
learner = MAPPO(
    possible_agents=env.possible_agents,
    models=models,
    memories={agent: RandomMemory(memory_size=size, num_envs=1) for agent in env.possible_agents},
    observation_spaces=env.observation_spaces,
    state_spaces=env.state_spaces,
    action_spaces=env.action_spaces,
    cfg={
        "rollouts": size,
        "learning_epochs": settings["epochs"],
        "mini_batches": size // settings["minibatch_size"],
        "discount_factor": settings["gamma"],
        "gae_lambda": settings["gae_lambda"],
        **{
            f"{name}_kwargs": {agent: {} for agent in env.possible_agents}
            for name in OPTIONAL_PARTS
        },
        "experiment": {"write_interval": 0, "checkpoint_interval": 0},
    },
)
options = {"timesteps": size, "headless": True, "disable_progressbar": True}
trainer = SequentialTrainer(env=env, agents=learner, cfg=options)
began = time.perf_counter()
trainer.train()
print(size / (time.perf_counter() - began))
