import doctest

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from networks.tasks.contours import score as score_module
from networks.tasks.contours.matching import match
from networks.tasks.contours.score import Benchmark
from networks.tasks.contours.thinning import thin

LINE = np.zeros((60, 80), bool)  # Its diagonal is 100 pixels.
LINE[10:50, 40] = True
AS_IS = Benchmark(nms=False)


def figures(score):
    return [score.ods, score.ois, score.ap]


def test_hed_agrees_with_its_published_counts(data):
    score = AS_IS.score_files(data / "golden/hed/maps", data / "BSDS500/data/groundTruth/test")
    expected = data / "golden/hed/expected"
    counts = np.stack([np.loadtxt(expected / f"{name}_ev1.txt")[:, 1:] for name in score.names])
    assert counts.shape == (200, 99, 4)
    np.testing.assert_array_equal(score.counts[..., [1, 3]], counts[..., [1, 3]])
    assert figures(score) == pytest.approx(np.loadtxt(expected / "eval_bdry.txt")[[3, 6, 7]], abs=0.0005)


@pytest.mark.parametrize("form", ["png", "ucm2"])
def test_the_official_example_agrees_with_matlab(data, form):
    example = data / "golden/bsds-example"
    score = Benchmark(thresholds=5, nms=False).score_files(example / form, example / "groundTruth")
    expected = np.loadtxt(example / f"expected-{form}/eval_bdry.txt")[[3, 6, 7]]
    assert figures(score) == pytest.approx(expected, abs=0.0005)


@pytest.mark.parametrize(
    ("rules", "f"),
    [({"tolerance": 0.031}, 1), ({"tolerance": 0.029}, 0), ({"radius": 3}, 1), ({"radius": 2.9}, 0)],
)
def test_tolerance_as_a_fraction_or_in_pixels(rules, f):
    assert Benchmark(nms=False, **rules).score([np.roll(LINE, 3, axis=1)], [LINE]).ods == f


def test_recall_sums_over_annotators_and_precision_takes_any():
    second, stray = np.roll(LINE, 10, axis=1), np.roll(LINE, -10, axis=1)
    score = AS_IS.score([LINE | second | stray], [[LINE, LINE, second, np.roll(LINE, 20, axis=1)]])
    assert score.counts[0, 0].tolist() == [120, 160, 80, 120]


@pytest.mark.parametrize(
    ("value", "reached"), [(np.uint8(51), 20), (np.uint8(153), 60), (np.float32(0.7), 70)]
)
def test_a_value_equal_to_a_threshold_reaches_it(value, reached):
    assert np.count_nonzero(AS_IS.score([LINE * value], [LINE]).counts[0, :, 3]) == reached


def test_nms_separates_lines_that_thinning_would_merge():
    truth = LINE | np.roll(LINE, 6, axis=1)
    blurred = gaussian_filter(truth * 4.0, (0, 2))
    assert Benchmark(thresholds=1).score([blurred], [truth]).ods > 0.9  # Smoothing wears the ends.
    assert Benchmark(thresholds=1, nms=False).score([blurred], [truth]).ods < 0.2


@pytest.mark.parametrize("thresholds", [1, 99])
def test_an_empty_map_or_empty_truth_scores_zero(thresholds):
    empty = np.zeros(LINE.shape)
    assert figures(Benchmark(thresholds=thresholds).score([empty, LINE], [LINE, empty])) == [0, 0, 0]


def random_images(count):
    rng = np.random.default_rng(0)
    return rng.random((count, 30, 40)) ** 3, rng.random((count, 3, 30, 40)) < 0.1


def test_threads_do_not_change_the_result_and_progress_is_reported():
    maps, truths = random_images(6)
    calls = []
    alone = Benchmark(radius=3, workers=1).score(maps, truths)
    together = Benchmark(radius=3, workers=4).score(
        maps, truths, progress=lambda *call: calls.append(call[1:])
    )
    np.testing.assert_array_equal(alone.counts, together.counts)
    assert calls == [(done, 6) for done in range(1, 7)]


@pytest.mark.parametrize("mask_bytes", [5000, 2**27])
def test_carrying_the_matching_along_counts_as_starting_afresh(monkeypatch, mask_bytes):
    monkeypatch.setattr(score_module, "_MAX_MASK_BYTES", mask_bytes)
    maps, truths = random_images(1)
    score = Benchmark(radius=3, thresholds=9, nms=False).score(maps, truths)
    for threshold, counts in zip(score.thresholds, score.counts[0], strict=True):
        pixels = np.argwhere(thin(maps[0] >= threshold))
        matched = sum(match(pixels, np.ones((1, len(pixels)), bool), drawn, 3).sum() for drawn in truths[0])
        assert (counts[0], counts[3]) == (matched, len(pixels))


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        ([~LINE], "dark contours on white"),
        ([~np.roll(LINE, 2, axis=1)], "dark contours on white"),
        ([0.7 - gaussian_filter(LINE * 1.0, 2)], "dark contours on white"),
        ([LINE.T], "is 80×60 .* truth is 60×80"),
        ([LINE * 255.0], "divide 0–255"),
        ([LINE, LINE], "2 maps, 1 truths"),
    ],
)
def test_maps_that_would_score_wrongly_are_refused(maps, cause):
    with pytest.raises(ValueError, match=cause):
        Benchmark().score(maps, [LINE])


def test_bright_contours_on_a_light_background_are_scored():
    assert AS_IS.score([0.6 + 0.3 * LINE], [LINE]).ods == 1


@pytest.mark.parametrize(
    "rule", [{"tolerance": 4}, {"tolerance": np.nan}, {"radius": 0}, {"thresholds": 0}, {"workers": 0}]
)
def test_impossible_rules_are_named(rule):
    with pytest.raises(ValueError, match=next(iter(rule))):
        Benchmark(**rule)


def test_the_docstring_example_runs():
    assert tuple(doctest.testmod(score_module)) == (0, 2)
