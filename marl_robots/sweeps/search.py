"""Choosing settings to try, with Optuna's tree-structured Parzen estimator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna import distributions
from optuna.trial import TrialState

from marl_robots.core.seeds import derive_seed
from marl_robots.sweeps.file import Interval, Search, Settings

Trials = list[tuple[Settings, float | None]]
"""Each with its score: None while it runs, and NaN if it failed."""


def suggest(search: Search, earlier: Trials) -> Settings:
    """The study is built anew from the results, so it has no state of its own to lose."""
    space = {name: _distribution(options) for name, options in search.space.items()}
    choices = {name: each for name, each in search.space.items() if isinstance(each, list)}
    # The liar keeps trials that run at the same time apart.
    seed = derive_seed(search.seed, f"trial {len(earlier)}")
    sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    with _quiet():
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for settings, score in earlier:
            failed = score is not None and math.isnan(score)
            state = TrialState.RUNNING if score is None else TrialState.COMPLETE
            places = {name: each.index(settings[name]) for name, each in choices.items()}
            trial = optuna.trial.create_trial(
                state=TrialState.FAIL if failed else state,
                value=None if failed else score,
                params=settings | places,
                distributions=space,
            )
            study.add_trial(trial)
        drawn = study.ask(space).params
    return drawn | {name: each[drawn[name]] for name, each in choices.items()}


def _distribution(options: Interval | list[object]) -> distributions.BaseDistribution:
    if isinstance(options, list):
        # By their places, as Optuna takes no list or table for a choice.
        return distributions.CategoricalDistribution(range(len(options)))
    if options.is_whole:
        return distributions.IntDistribution(int(options.low), int(options.high), options.log)
    return distributions.FloatDistribution(options.low, options.high, options.log)


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
