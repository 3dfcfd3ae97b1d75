"""Steps per second of dm_control's own soccer, summed over processes. Arguments: their number."""

import sys
import time
from multiprocessing import Pool

import numpy as np
from dm_control.locomotion import soccer

STEPS = 1000


def rate(seed):
    """Within one match, so the time that it takes to build the next is left out."""
    env = soccer.load(team_size=2, random_state=seed)
    env.reset()
    actions = np.random.default_rng(seed).uniform(-1, 1, (STEPS, 4, 3))
    began = time.perf_counter()
    for action in actions:
        env.step(action)
    return STEPS / (time.perf_counter() - began)


if __name__ == "__main__":
    processes = int(sys.argv[1])
    with Pool(processes) as pool:
        print(sum(pool.map(rate, range(processes), chunksize=1)))
