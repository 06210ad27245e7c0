"""Attacking until the model is fooled, which takes more steps on some hardware than on other."""

from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from vald_agent.evaluation.attacks.budget import Search

MOST_ROUNDS = 8


def attack_until(
    fooled: Callable[[Image.Image], bool], attack: Callable[[Search], Image.Image], search: Search
) -> Image.Image:
    """Each round carries on from the last. After `MOST_ROUNDS`, it gives what it has."""
    attacked = attack(search)
    for _ in range(MOST_ROUNDS - 1):
        if fooled(attacked):
            break
        attacked = attack(replace(search, earlier=attacked))
    return attacked
