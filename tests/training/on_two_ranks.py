"""Run under torchrun by test_ranks.py. Each process saves what it saw of each case."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from games import ITERATION, QUICK, small
from torch import nn

import marl_robots as mr
from marl_robots.core import ranks
from marl_robots.learning.networks import Normaliser
from marl_robots.learning.optimiser import ClippedAdam
from marl_robots.training.trainee import Solo

RANK, STEPS = ranks.rank(), 6 * ITERATION
seen, written = {}, []


def note_writes(event, arguments):
    making = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if making and "runs" in Path(str(arguments[0])).parts:
        written.append(str(arguments[0]))


def train(name, algo="mappo", task="hopper-2agent", **options):
    settings = {**QUICK, "learner": small(algo), "steps": STEPS, **options}
    try:
        seen[name] = str(mr.train(task, algo, out=f"runs/{name}", **settings).path)
    except (mr.UserError, KeyboardInterrupt) as error:
        seen[name] = str(error)


def pool_by_hand():
    data = torch.randn(2, 2, 30, 3, generator=torch.Generator().manual_seed(0)) * 3 + 1
    data[1] += 5
    normaliser, weights = Normaliser(1, 3), nn.Parameter(torch.ones(3))
    optimiser = ClippedAdam([weights], 1.0)
    with ranks.joined("cpu"), ranks.pooling():
        for batch in data[RANK]:
            normaliser.update(batch.unsqueeze(0))
            optimiser.step((batch @ weights).square().mean(), 0.1)
    seen["by hand"] = (data, normaliser.state_dict(), weights.detach())


def interrupt_the_second_process_once():
    iterate = Solo.iterate

    def iterate_then_interrupt(self, *arguments):
        Solo.iterate = iterate
        signal.raise_signal(signal.SIGINT)
        return iterate(self, *arguments)

    if RANK == 1:
        Solo.iterate = iterate_then_interrupt


sys.addaudithook(note_writes)
pool_by_hand()
for algo in sys.argv[1:]:
    train(algo, algo)
interrupt_the_second_process_once()
train("halves", "hasac")
mr.resume("runs/halves", progress=False)
train("tuned", start_from="runs/mappo", steps=1, learner=small("mappo", learning_rate=1e-9))
# The second process's clock says that the budget was spent long ago.
train("timed", steps=None, minutes=0.04, began=time.monotonic() - 1000 * RANK)
train("unlike", seed=RANK)
train("contest", task="sumo")
seen["written"] = written
torch.save(seen, f"seen-{RANK}.pt")
