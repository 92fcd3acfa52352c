"""The autograd engine's Adam and SGD, without the cost that `torch.optim` adds to each step."""

import torch

from hpc_coevo.nets.interface import Learner, UpdateRule
from hpc_coevo.nets.modules import FlatModule


class Descent:
    """The steps of one learner during one epoch, on the module that it was loaded into."""

    def __init__(self, network: FlatModule, learner: Learner, update_rule: UpdateRule) -> None:
        self.network, self._learner, self._update_rule = network, learner, update_rule
        device = network.flat.device
        # torch's moments include these factors, and a learner's do not.
        self._factors = torch.tensor(
            [[1 - update_rule.beta1], [1 - update_rule.beta2]], device=device
        )
        self._moments = network.room_for_moments.zero_()
        self._steps = torch.zeros((), device=device)
        if learner.moments is not None:
            self._moments.copy_(torch.from_numpy(learner.moments.values)).mul_(self._factors)
            self._steps += learner.moments.steps
        self._first, self._second = map(network.like_trained, self._moments)
        self._weights = network.like_trained(network.flat)

    def step(self) -> None:
        """Step along the parameters' gradients and clear them. Those that have none stay put."""
        self.network.reattach()
        self._steps += 1
        weights, gradients, first, second = [], [], [], []
        for number, parameter in enumerate(self.network.trained):
            if parameter.grad is not None:
                weights.append(self._weights[number])
                gradients.append(parameter.grad.contiguous())
                first.append(self._first[number])
                second.append(self._second[number])
                parameter.grad = None
        rule = self._update_rule
        if not rule.adam:
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.sub_(gradient, alpha=min(rule.rate, torch.finfo().max))
        elif weights:
            # What torch.optim.Adam(fused=True) ends in, after sorting tensors on every step.
            torch._fused_adam_(
                weights,
                gradients,
                first,
                second,
                [],
                [self._steps] * len(weights),
                lr=rule.rate,
                beta1=rule.beta1,
                beta2=rule.beta2,
                weight_decay=0.0,
                eps=rule.epsilon,
                amsgrad=False,
                maximize=False,
            )

    def finish(self) -> None:
        """Write the weights and moments back into the learner."""
        self.network.store(self._learner.weights)
        if (moments := self._learner.moments) is not None:
            moments.steps = int(self._steps)
            torch.from_numpy(moments.values).copy_(self._moments.div_(self._factors))
