import numpy as np
import pytest

from networks.tasks.contours.summary import Score


def test_summaries_of_counts_worked_by_hand():
    counts = np.array([[[80, 100, 40, 100], [40, 100, 40, 50]], [[20, 100, 20, 100], [10, 100, 10, 10]]])
    score = Score(["a", "b"], np.array([0.25, 0.75]), counts)
    # Pooled, (R, P) runs from (1/2, 3/10) to (1/4, 5/6).
    recall, precision = np.linspace([1 / 2, 3 / 10], [1 / 4, 5 / 6], 100).T
    f = 2 * recall * precision / (recall + precision)
    assert score.ods == pytest.approx(f.max())
    assert score.ap == pytest.approx(26 * (3 / 10 + 5 / 6) / 2 / 100)
    step = f.argmax() / 99
    assert score.at_shared_threshold[1][:3] == pytest.approx(
        (0.25 + step / 2, 0.2 - step / 10, 0.2 + step * 0.8)
    )
    assert score.at_own_threshold[0] == pytest.approx((0.5, 0.6, 0.6, 0.6), abs=0.003)


def test_ois_pools_counts_and_is_no_mean_of_fs():
    counts = np.array([[[90, 90, 90, 90], [0, 90, 0, 0]], [[1, 10, 1, 99], [1, 10, 1, 10]]])
    assert Score(["a", "b"], np.array([0.25, 0.75]), counts).ois == pytest.approx(0.91)


def test_the_published_hed_counts_give_the_published_summaries(data):
    expected = data / "golden/hed/expected"
    tables = np.stack([np.loadtxt(path) for path in expected.glob("*_ev1.txt")])
    score = Score([""] * len(tables), tables[0, :, 0], tables[..., 1:])
    summary = [*score.ods_point, *score.ois_rates, score.ap]
    assert summary == pytest.approx(np.loadtxt(expected / "eval_bdry.txt"), abs=1e-6)
    own = np.loadtxt(expected / "eval_bdry_img.txt")[:, 4]  # Its rows are in no known order.
    assert sorted(point.f for point in score.at_own_threshold) == pytest.approx(np.sort(own), abs=1e-6)
