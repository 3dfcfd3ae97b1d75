"""FACMAC (Peng et al. 2021): Q_tot = mixer(Q_1(o_1, a_1), ..., Q_n(o_n, a_n); s).

Every action is the current actors', and one gradient of Q_tot trains them all. That is
`ActorCritic.actor_values` as it stands, so only the critic is left to choose.
"""

from dataclasses import dataclass

from marl_robots.learning.action_critics import ActionCritic, LocalCritic
from marl_robots.learning.actor_critic import ActorCritic, ActorCriticSettings
from marl_robots.learning.mixers import MixerSettings, factored


@dataclass(frozen=True, kw_only=True)
class FacmacSettings(MixerSettings, ActorCriticSettings):
    pass


class Facmac(ActorCritic, recordable=True):
    Settings = FacmacSettings
    settings: FacmacSettings

    def build_critic(self) -> ActionCritic:
        spec = self.env.spec
        return factored(spec, LocalCritic(spec, self.settings), self.settings)
