from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stimuli.angles import wrap
from stimuli.gratings import Grating, render
from stimuli.monitor import Monitor
from stimuli.samplers import sample_test, sample_train

angles, contrasts, wavelengths = st.floats(-360, 360), st.floats(0, 1), st.floats(20, 200)
gratings = st.builds(
    Grating,
    radius=st.floats(60, 230),
    wavelength=wavelengths,
    orientation=angles,
    phase=angles,
    delta=st.none() | angles,
    surround_phase=angles,
    contrast=contrasts,
    surround_contrast=contrasts,
    surround_wavelength=wavelengths,
    gap=st.floats(0, 25),
    edge=st.just(0) | st.floats(1, 40),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(gratings, st.integers(60, 300))
def test_matches_the_formula_written_out_in_float64(g, size):
    row, column = np.indices((size, size))
    x, y = (column - (size - 1) / 2) * 500 / size, ((size - 1) / 2 - row) * 500 / size
    r = np.hypot(x, y)

    def wave(wavelength, theta, phi):
        theta, phi = np.radians([theta, phi])
        return np.cos(2 * np.pi * (x * np.cos(theta) - y * np.sin(theta)) / wavelength - phi)

    def inside(radius):
        if not g.edge:
            return 1.0 * (r <= radius)
        return (1 + np.cos(np.pi * np.clip((r - radius) / g.edge + 0.5, 0, 1))) / 2

    signal = g.contrast * wave(g.wavelength, g.orientation, g.phase)
    if g.delta is None:
        signal *= inside(g.radius)
    else:
        surround = wave(g.surround_wavelength, g.orientation + g.delta, g.surround_phase)
        ring = inside(g.radius) - inside(g.radius / 2 + g.gap)
        signal = signal * inside(g.radius / 2) + g.surround_contrast * surround * ring

    image = render(g, size)
    off_borders = np.abs(r[..., None] - [g.radius, g.radius / 2, g.radius / 2 + g.gap]).min(-1) > 1e-3
    assert image.dtype == np.float32
    assert 0 <= image.min() <= image.max() <= 1
    np.testing.assert_allclose(image[off_borders], (0.5 + signal / 2)[off_borders], atol=1e-4)


def test_positive_orientation_leans_clockwise():
    image = render(Grating(200, 60, 45), 101)
    assert image[40, 60] == pytest.approx(1)  # The bright middle stripe runs to the top right.
    assert image[40, 40] < 0.9


@pytest.mark.parametrize("edge", [0, 20])
def test_a_surround_like_the_centre_leaves_no_seam(edge):
    single = Grating(200, 45, 30, phase=70, contrast=0.6, edge=edge)
    np.testing.assert_allclose(render(replace(single, delta=0)), render(single), atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "size", "message"),
    [
        ({"wavelength": 10}, 100, "alias"),
        ({"surround_wavelength": 4}, 224, "alias"),
        ({"radius": 251}, 500, "does not fit"),
        ({"radius": 245, "edge": 12}, 500, "does not fit"),
        ({"radius": 3}, 100, "under one pixel"),
        ({}, 10**6, "size must be"),
        ({"radius": -1}, 500, "radius must be more than 0"),
        ({"orientation": np.nan}, 500, "orientation must be a finite"),
        ({"surround_contrast": 50}, 500, "surround_contrast must be from 0 to 1"),
        ({"gap": 100}, 500, "leaves no surround"),
        ({"radius": 20, "edge": 30}, 500, "fade the middle"),
    ],
)
def test_refuses_what_it_cannot_draw(changes, size, message):
    with pytest.raises(ValueError, match=message):
        render(replace(Grating(200, 40, 0, delta=20), **changes), size)


def test_samplers_follow_appendix_c():
    sample = sample_test(2000, seed=0)
    ranges = {"radius": (80, 240), "wavelength": (30, 90), "orientation": (-90, 90), "delta": (-90, 90)}
    for name, (low, high) in (ranges | {"phase": (0, 360), "surround_phase": (0, 360)}).items():
        values = [getattr(grating, name) for grating in sample]
        assert low <= min(values) <= max(values) <= high
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 1e-4
    assert all(grating.delta is None for grating in sample_train(20, seed=0))


def test_samplers_are_seeded_and_share_no_draws():
    assert sample_test(5, seed=3) == sample_test(9, seed=3)[:5] != sample_test(5, seed=4)
    assert sample_train(1, seed=3)[0].radius != sample_test(1, seed=3)[0].radius


def test_wrap():
    assert wrap(np.array([90, -90, 100, -100, 540.5])).tolist() == [-90, -90, -80, 80, 0.5]
    assert wrap(350, period=360) == -10
    assert -90 <= wrap(np.nextafter(-90, -100)) < 90


@settings(derandomize=True)
@given(st.floats(-1e6, 1e6), st.sampled_from([180.0, 360.0]))
def test_wrapping_gives_the_same_angle_within_range(angle, period):
    wrapped = wrap(angle, period)
    assert -period / 2 <= wrapped < period / 2
    assert np.exp(2j * np.pi * wrapped / period) == pytest.approx(np.exp(2j * np.pi * angle / period))


def test_a_centimetre_at_57_centimetres_is_a_degree():
    monitor = Monitor(width=40, distance=57.296, pixels=1600)
    assert monitor.pixels_per_degree == pytest.approx(40, rel=1e-4)
    grating, size = monitor.fit_canvas(radius=3, wavelength=100, orientation=0)
    assert (render(grating, size)[size // 2] > 0.5).sum() == 240
    with pytest.raises(ValueError, match=r"over 0\.05°"):
        monitor.fit_canvas(radius=3, wavelength=0.04, orientation=0)
