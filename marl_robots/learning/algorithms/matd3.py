"""MATD3 (Ackermann et al. 2019): MADDPG with twin critics, smoothed targets and delayed actors."""

from dataclasses import dataclass

from torch import Tensor

from marl_robots.core.settings import NonNegative
from marl_robots.learning.algorithms.maddpg import Maddpg, MaddpgSettings
from marl_robots.learning.batches import Batch


@dataclass(frozen=True, kw_only=True)
class Matd3Settings(MaddpgSettings):
    twin_critics: bool = True
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5


class Matd3(Maddpg, recordable=True):
    Settings = Matd3Settings
    settings: Matd3Settings

    def next_actions(self, batch: Batch) -> Tensor:
        actions, clip = super().next_actions(batch), self.settings.target_noise_clip
        noise = (self.settings.target_noise * self.randn_like(actions)).clamp_(-clip, clip)
        return (actions + noise).clamp_(-1, 1)
