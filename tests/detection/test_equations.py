"""The paper's detectors, against values worked out by hand and by plain loops."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from vald_agent.detection.consistency import mean_similarity
from vald_agent.detection.divergence import max_divergence


def test_equation_1_is_the_mean_cosine_to_the_original():
    original = np.array([[2.0, 0.0], [4.0, 0.0]])
    views = [np.array([[5.0, 0.0]]), np.array([[0.0, 1.0]]), np.array([[6.0, 1.0], [0.0, 8.0]])]
    assert mean_similarity(original, views) == pytest.approx((1 + 0 + 3 / 5) / 3)


def test_equations_2_to_4_on_two_responses_sixty_degrees_apart():
    # S = [[1, 1/2], [1/2, 1]], so Q = (2/3, 1/3) and (1/3, 2/3), and D = ln(2)/3.
    embeddings = np.array([[2.0, 0.0], [1.0, math.sqrt(3)]])
    assert max_divergence(embeddings) == pytest.approx(math.log(2) / 3)


def test_a_negative_cosine_is_floored():
    # Q = (1, 0.01)/1.01 and its mirror image.
    expected = 0.99 / 1.01 * math.log(100)
    assert max_divergence(np.array([[1.0, 0.0], [-1.0, 0.0]])) == pytest.approx(expected)


def test_identical_responses_do_not_diverge():
    assert max_divergence(np.ones((11, 4))) == pytest.approx(0)


@given(st.integers(0, 2**32), st.integers(2, 11))
def test_equations_2_to_4_match_a_loop_over_scipys_divergence(seed, count):
    vectors = np.random.default_rng(seed).normal(0.5, 1, (count, 6))
    rows = [
        [max(sum(a * b) / math.hypot(*a) / math.hypot(*b), 0.01) for b in vectors] for a in vectors
    ]
    expected = max(entropy(first, second) for first in rows for second in rows)
    assert max_divergence(vectors) == pytest.approx(expected, abs=1e-9)
