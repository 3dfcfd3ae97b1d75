"""Prints EnvPool's steps per second. Arguments: scenario, worlds, threads, batched steps."""

import sys
import time

import envpool
import numpy as np

scenario, (worlds, threads, steps) = sys.argv[1], map(int, sys.argv[2:])
env = envpool.make_gymnasium(f"{scenario}-v5", num_envs=worlds, num_threads=threads)
env.reset()
actions = np.random.default_rng(0).uniform(-1, 1, (steps, worlds, *env.action_space.shape))
for _ in ("warm-up", "timed"):
    began = time.perf_counter()
    for action in actions:
        env.step(action)
print(worlds * steps / (time.perf_counter() - began))
