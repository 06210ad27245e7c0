"""Muon (Jordan et al. 2024) for convolutions. PyTorch's own takes only matrices, in bfloat16."""

import torch


class Muon(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.08)
            update = _orthogonal(weight.grad.lerp(momentum, 0.92).flatten(1))
            weight.mul_(1 - 0.02 * group["lr"]).sub_(update.view(weight.shape), alpha=group["lr"])


def _orthogonal(matrix):
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
