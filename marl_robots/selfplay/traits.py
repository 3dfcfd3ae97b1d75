"""What population-based training changes in a member: learning settings and shaping weights."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from marl_robots.learning.learner import Learner

Traits = dict[str, float]
"""Factors on the task's own values. That of `gamma` is on the horizon, 1 / (1 - gamma)."""

SETTINGS = ("learning_rate", "entropy_bonus", "gamma")
MUTATION = 1.25
# A member's own worlds, and what it has seen in them, stay its own.
PRIVATE_PARTS = ("collector", "replay", "exploration", "reward_scale")


def plain_traits(settings: Any, dense_terms: Iterable[str]) -> Traits:
    names = [name for name in SETTINGS if hasattr(settings, name)]
    return dict.fromkeys((*names, *(f"reward/{term}" for term in dense_terms)), 1.0)


def mutated(traits: Mapping[str, float], random: np.random.Generator) -> Traits:
    return {
        name: value * MUTATION ** float(random.choice((-1, 1))) for name, value in traits.items()
    }


def expressed(settings: Any, traits: Mapping[str, float]) -> Any:
    """The learner's settings for a member with these traits."""
    changes = {name: getattr(settings, name) * traits[name] for name in SETTINGS if name in traits}
    changes["gamma"] = max(0.0, 1 - (1 - settings.gamma) / traits["gamma"])
    return dataclasses.replace(settings, **changes)


def heritage(learner: Learner) -> dict[str, Any]:
    """Its networks and their optimisers."""
    parts = learner.parts()
    return {name: part.state_dict() for name, part in parts.items() if name not in PRIVATE_PARTS}


def take_after(learner: Learner, inherited: Mapping[str, Any]) -> None:
    parts = learner.parts()
    for name, state in inherited.items():
        parts[name].load_state_dict(copy.deepcopy(state))
