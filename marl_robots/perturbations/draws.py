"""The level of each perturbation in each world, and all else that is left to chance."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from marl_robots.core.recording import can_read
from marl_robots.core.seeds import generator_for
from marl_robots.perturbations.catalogue import KINDS, TINY, Range
from marl_robots.perturbations.conditions import Conditions

# While the ranges widen, one world in so many stays nominal, to compare the others with.
REFERENCE_INTERVAL = 8
COPING_SHARE = 0.7
"""Of the reference worlds' reward, which the others must earn for the ranges to widen."""
SMOOTHING, WIDENING_RATE = 0.01, 1e-3
"""For each step."""
TOLERATED_FAILURES = 1e-3
"""For each step, beyond the reference worlds' own."""


class Draws:
    """All that an episode must remember is in `kept`, and is changed in place."""

    def __init__(self, conditions: Conditions, worlds: int) -> None:
        self.ranges, self.worlds, self.paired = conditions.ranges, worlds, conditions.paired
        self.generator = generator_for(0, "perturbations")
        self.kept: dict[str, Tensor] = {}
        self._column = {name: column for column, name in enumerate(self.ranges)}
        low, high = torch.tensor(list(self.ranges.values()), dtype=torch.float32).T
        self._ends = torch.stack((low, high)).unsqueeze(1).repeat(1, worlds, 1)
        self._easiest = torch.tensor([KINDS[name].nominal for name in self.ranges]).clamp(low, high)
        self.levels = self.keep("levels", len(self.ranges))
        self.levels.copy_(self._easiest)
        self._widening = conditions.widening and worlds > 1
        self.spread = self.kept["spread"] = torch.full((), float(not self._widening))
        self._widest = self.kept["widest"] = self.spread.clone()
        self._earned = self.kept["earned"] = torch.zeros(2, 2)
        self._slack = torch.tensor((0, TOLERATED_FAILURES))
        self._perturbed = (torch.arange(worlds) % REFERENCE_INTERVAL > 0) | (not self._widening)
        groups = torch.stack((~self._perturbed, self._perturbed)).float()
        self._means = groups / groups.sum(dim=1, keepdim=True).clamp(min=1)

    def keep(self, name: str, *shape: int) -> Tensor:
        self.kept[name] = torch.zeros(self.worlds, *shape)
        return self.kept[name]

    def has(self, *names: str) -> bool:
        return any(name in self.ranges for name in names)

    def most(self, *names: str) -> float:
        return sum(self.ranges[name][1] for name in names if name in self.ranges)

    def __getitem__(self, name: str) -> Tensor:
        """Shape (world, 1)."""
        return self.level_in(self.levels, name)

    def level_in(self, levels: Tensor, name: str) -> Tensor:
        if name not in self._column:
            return levels.new_full((len(levels), 1), KINDS[name].nominal)
        return levels.narrow(1, self._column[name], 1)

    def uniform(self, *shape: int, count: int | None = None) -> Tensor:
        return self._drawn(torch.rand, shape, count)

    def normal(self, *shape: int, count: int | None = None) -> Tensor:
        return self._drawn(torch.randn, shape, count)

    def _drawn(
        self, draw: Callable[..., Tensor], shape: Sequence[int], count: int | None
    ) -> Tensor:
        rows = self.paired or (self.worlds if count is None else count)
        values = draw(rows, *shape, generator=self.generator)
        if not self.paired:
            return values
        return values.repeat(self.worlds // len(values), *[1] * (values.dim() - 1))

    def confine(self, worlds: slice, ranges: Mapping[str, Range]) -> None:
        """Give some worlds ranges of their own, within those of the whole batch."""
        for name, ends in ranges.items():
            self._ends[:, worlds, self._column[name]] = torch.tensor(ends).unsqueeze(1)

    def redraw(self, worlds: Tensor) -> "Starting":
        starting = Starting(self, worlds)
        (low, high), shares = map(starting.of, self._ends), starting.uniform(len(self.ranges))
        drawn = low.lerp(high, shares)
        if self.has("radio_range"):
            # Evenly in 1 / range, or nearly every draw would be too long to matter.
            inverse = 1 / (1 / low.clamp(min=TINY)).lerp(1 / high.clamp(min=TINY), shares)
            column = self._column["radio_range"]
            drawn[:, column] = inverse.clamp(low, high)[:, column]
        if self._widening:
            drawn = self._easiest.lerp(drawn, self.spread * starting.of(self._perturbed)[:, None])
        starting.put(self.levels, drawn)
        starting.levels = drawn
        return starting

    def follow(self, terms: Tensor, failed: Tensor | None = None) -> None:
        """Widen the ranges while the team copes, and narrow them while it does not."""
        if self._widening:
            rewards = terms.float().sum(dim=2).mean(dim=1)
            falls = torch.zeros_like(rewards) if failed is None else failed.float()
            means = self._means @ torch.stack((rewards, -falls), dim=1)
            reference, others = self._earned.lerp_(means, SMOOTHING)
            slack = (1 - COPING_SHARE) * reference.abs() + self._slack
            copes = (others >= reference - slack).all()
            self.spread.add_(WIDENING_RATE * (2 * copes - 1)).clamp_(0, 1)
            self._widest.copy_(self._widest.maximum(self.spread))

    def reached(self) -> dict[str, Range]:
        """The widest ranges that have been drawn from."""
        lows, highs = self._easiest.lerp(self._ends[:, 0], self._widest).tolist()
        pairs = zip(self.ranges, lows, highs, strict=True)
        return {name: (float(f"{low:.6g}"), float(f"{high:.6g}")) for name, low, high in pairs}


class Starting:
    """The worlds that start an episode. Its tensors have a row for each, or where the mask cannot
    be read or luck is paired, for every world."""

    def __init__(self, draws: Draws, mask: Tensor) -> None:
        self._draws, self.mask = draws, mask
        self._rows = mask.nonzero()[:, 0] if can_read(mask) and not draws.paired else None
        self._count = len(mask if self._rows is None else self._rows)
        self.levels = self.of(draws.levels)

    def of(self, values: Tensor) -> Tensor:
        return values if self._rows is None else values.index_select(0, self._rows)

    def put(self, kept: Tensor, values: Tensor) -> None:
        if self._rows is None:
            kept.copy_(values.where(self.mask.view(-1, *[1] * (kept.dim() - 1)), kept))
        else:
            kept.index_put_((self._rows,), values.to(kept.dtype))

    def __getitem__(self, name: str) -> Tensor:
        return self._draws.level_in(self.levels, name)

    def uniform(self, *shape: int) -> Tensor:
        return self._draws.uniform(*shape, count=self._count)

    def normal(self, *shape: int) -> Tensor:
        return self._draws.normal(*shape, count=self._count)
