"""Adam with a clipped gradient, which skips a step whose gradient is not finite."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from marl_robots.core import ranks

BETAS = (0.9, 0.999)


class ClippedAdam:
    """Calls torch's fused kernel directly: `torch.optim.Adam` costs a second to import its
    compiler, and more per step than the kernel does on networks of this size."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], max_norm: float, epsilon: float = 1e-5
    ) -> None:
        self._parameters: list[Tensor] = list(parameters)
        self._max_norm, self._epsilon = max_norm, epsilon
        self._state = {
            "first": [torch.zeros_like(each) for each in self._parameters],
            "second": [torch.zeros_like(each) for each in self._parameters],
            "steps": [torch.zeros(()) for _ in self._parameters],
        }

    def step(self, loss: Tensor, learning_rate: float | Tensor) -> None:
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            gradients = ranks.average_each(gradients)
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            adam(
                self._parameters,
                gradients,
                self._state["first"],
                self._state["second"],
                [],
                self._state["steps"],
                fused=True,
                grad_scale=(norm / self._max_norm).clamp_(min=1.0),
                found_inf=(~norm.isfinite()).float(),
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=learning_rate,
                weight_decay=0.0,
                eps=self._epsilon,
                maximize=False,
            )

    def state_dict(self) -> dict[str, list[Tensor]]:
        return self._state

    def load_state_dict(self, stored: Mapping[str, list[Tensor]]) -> None:
        for name, tensors in self._state.items():
            torch._foreach_copy_(tensors, stored[name])
