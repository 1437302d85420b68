import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, rosen, rosen_der

from peerfix.models import link_choice
from peerfix.models import link_statistics as stats
from peerfix.models.lateration import in_a_line, laterate
from peerfix.models.onnx_chain import to_onnx
from peerfix.models.path_loss import distance_at, trimmed_mean
from peerfix.models.perceptron import Perceptron, scaled_conjugate_gradient
from peerfix.models.runtime import open_session
from peerfix.shared.site import Bounds
from peerfix.training.range_training import ARCHITECTURES

BOUNDS = Bounds(0, 0, 10, 8)
CORNERS = np.array([[0.0, 0], [10, 0], [10, 8], [0, 8]])
points = st.tuples(st.floats(0, 10), st.floats(0, 8))


def test_21_db_is_a_factor_of_ten_at_the_papers_exponent():
    assert distance_at(np.array([-60.0, -81, -39]), -60, 2.1) == pytest.approx([1, 10, 0.1])


@given(st.lists(st.integers(-110, -20), min_size=1, max_size=50))
def test_trimming_keeps_what_lies_between_numpys_quartiles(values):
    low, high = np.percentile(values, [25, 75])
    kept = [value for value in values if low <= value <= high] or values
    assert trimmed_mean(values) == pytest.approx(np.mean(kept))


@given(points, st.sampled_from([0, -3000.0, 5.4e6]))
def test_exact_ranges_give_the_exact_place_wherever_the_origin_is(point, origin):
    ranges = np.linalg.norm(CORNERS - point, axis=1)
    found = laterate(CORNERS + origin, ranges, Bounds(*np.add(BOUNDS, origin)))
    assert math.dist(found, np.add(point, origin)) < (0.01 if ranges.min() > 0.1 else 0.25)


def test_lateration_minimises_the_weighted_sum_of_the_paper():
    ranges = np.array([3.0, 9.5, 8.0, 7.5])
    best = minimize(lambda p: np.sum((np.linalg.norm(CORNERS - p, axis=1) - ranges) ** 2 / ranges**2), [5, 4]).x
    assert laterate(CORNERS, ranges, BOUNDS) == pytest.approx(best, abs=0.01)
    assert math.dist(laterate(CORNERS, ranges, BOUNDS, weight_power=0), best) > 0.2


@given(st.lists(st.tuples(points, st.floats(0, 1e6)), min_size=1, max_size=6))
def test_any_geometry_gives_a_place_inside_the_bounds(links):
    places, ranges = map(np.array, zip(*links, strict=True))
    x, y = laterate(places, ranges, BOUNDS)
    assert 0 <= x <= 10
    assert 0 <= y <= 8


def test_anchors_along_a_wall_give_the_solution_inside_the_room():
    wall = np.array([[0.0, 0], [5, 0], [10, 0]])
    assert in_a_line(wall)
    assert not in_a_line(CORNERS)
    assert laterate(wall, np.linalg.norm(wall - [4, 3], axis=1), BOUNDS) == pytest.approx((4, 3), abs=0.01)


def test_conjugate_gradients_solve_a_quadratic_in_as_many_steps_as_it_has_dimensions():
    rng = np.random.default_rng(0)
    root, target = rng.normal(size=(8, 5)), rng.normal(size=5)
    matrix = root.T @ root
    found = scaled_conjugate_gradient(lambda w: (w @ matrix @ w / 2 - target @ w, matrix @ w - target), np.zeros(5), 5)
    assert found == pytest.approx(np.linalg.solve(matrix, target), abs=1e-3)


def test_conjugate_gradients_follow_a_curved_valley():
    found = scaled_conjugate_gradient(lambda w: (rosen(w), rosen_der(w)), np.array([-1.2, 1.0]), 300)
    assert found == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_a_curve_and_its_onnx_agrees(architecture):
    rng = np.random.default_rng(1)
    inputs = rng.uniform(-1, 1, (600, 6)) + [0, 5e6, 0, 0, 0, 0]  # noqa: RUF005
    inputs[:, 5] = -59
    targets = 4 + 3 * np.tanh(3 * inputs[:, :1]) + inputs[:, 1:2] - 5e6
    network = Perceptron(inputs[:400], targets[:400], *ARCHITECTURES[architecture], epochs=300, seed=0)
    answers = network.predict(inputs[400:])
    assert np.sqrt(np.mean((answers - targets[400:]) ** 2)) < 0.15  # the best straight line errs by 0.7
    assert open_session(to_onnx([network.chain()], {}, 6)).run(None, {"inputs": inputs[400:]})[0] == pytest.approx(
        answers, abs=1e-4
    )


@given(st.lists(st.tuples(st.floats(0, 5), st.floats(-110, -20)), min_size=1, max_size=20), st.floats(0, 30))
def test_link_sums_are_exponentially_weighted_whenever_they_are_added(readings, wait):
    ages, levels = map(np.array, zip(*readings, strict=True))
    sums = np.zeros((1, 2, stats.COLUMNS), np.float32)
    stats.accumulate(sums, np.zeros(len(ages), int), ages, levels, np.full(len(ages), 1))
    stats.fade(sums, wait)
    weights = np.exp(-(ages + wait) / 20)
    assert sums[0, 0, stats.COUNTS][3] == pytest.approx(weights.sum(), rel=1e-4)
    assert sums[0, 0, stats.LEVELS][3] == pytest.approx(weights @ (levels + 70), abs=0.01)
    assert list(sums[0, 0, stats.CHANNEL_COUNTS] > 1e-9) == [False, True, False]
    assert sums[0, 1].max() < 1e-9


def test_weak_anchors_keep_their_reserved_places():
    to_anchor = np.arange(60) >= 40
    everyone, standing = np.ones(60, bool), np.zeros((60, len(link_choice.Standing)))
    used, _ = link_choice.choose(-np.arange(60.0), to_anchor, everyone, everyone, standing, 32)
    assert list(np.flatnonzero(used)) == [*range(20), *range(40, 52)]
