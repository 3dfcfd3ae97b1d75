"""IPPO: MAPPO's update, with a critic for each agent that sees only what that agent does."""

from marl_robots.learning.algorithms.mappo import Mappo
from marl_robots.learning.critics import Critic, LocalCritics


class Ippo(Mappo, recordable=True):
    def build_critic(self) -> Critic:
        return LocalCritics(self.team, self.settings.critic_widths, self.settings)
