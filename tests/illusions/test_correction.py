import json

import numpy as np
import pytest
import torch
import xarray as xr
from scipy import stats

from analyses.output import Output
from analyses.reports.correction import save_correction
from illusions.correction.arms import FineTuning
from illusions.correction.conclusions import conclude
from illusions.correction.edges import edge_preference
from illusions.correction.experiment import correction
from illusions.designs import Paired
from illusions.estimates import t_test
from networks.architectures import build
from networks.models.gammanet import GammaNetArchitecture
from networks.models.network import Preprocessing
from tests.observers import Filters
from tests.tissue import write_bsds

SMALL = Paired(centres=12, gratings=60)


def network(norm):
    """Oriented filters, blurred, then one cell and a norm: with instance norm it has repulsion."""
    plan = GammaNetArchitecture(
        widths=(16, 16, 1, 1, 1), kernel_sizes=(1,), timesteps=1, nu=1, first_state="drive", norm=norm
    )
    model = build(plan, Preprocessing(size=64))
    first, *later = model.features.values()
    first.weight.data.copy_(Filters().conv.weight.data)
    for conv in later:
        conv.weight.data.copy_(torch.eye(16)[..., None, None] / 9)
    return model


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("correction"), network("image")
    before = {name: value.clone() for name, value in model.state_dict().items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASKEW_CACHE", str(folder))
        result = correction(
            model,
            write_bsds(folder),
            folder,
            tuning=FineTuning(steps=60, rate=3e-3, pair_weight=2),
            design=SMALL,
        )
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    return result


def test_the_corrected_arm_loses_its_bias_and_the_report_says_how_much(corrected, tmp_path):
    corrected.to_netcdf(tmp_path / "saved.nc", engine="h5netcdf")
    save_correction(xr.load_dataset(tmp_path / "saved.nc"), Output(tmp_path, "test", {}, []))
    summary = json.loads((tmp_path / "summary.json").read_text())
    repulsion = summary["repulsion"]
    assert abs(repulsion["corrected"]) < 0.5 * min(repulsion["before"], repulsion["control"])
    assert summary["per_image_test"]["df"] == 2
    assert min(summary["weight_change"][arm] for arm in ("corrected", "control")) > 0
    assert f"{summary['check']['share_removed']:.0%}" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("left", "error_added", "fresh", "outcome"),
    [
        (0.2, 0.9, "zero", "removed"),
        (0.2, 0.9, "positive", "hidden, not removed"),
        (0.3, 0.0, "zero", "check failed"),
        (-0.3, 0.0, "zero", "check failed"),
        (0.0, 1.1, "zero", "check failed"),
    ],
)
def test_the_outcome_follows_the_check(corrected, left, error_added, fresh, outcome):
    result = corrected.copy(deep=True)
    result["window_bias"] = xr.zeros_like(result["window_bias"]) + left * result["before_window_bias"]
    result["decoding_error"] = 0 * result["decoding_error"] + result["before_decoding_error"] + error_added
    result["window_sign"] = xr.full_like(result["window_sign"], fresh, dtype=object)
    result["f"].loc[{"arm": "control"}] = result["f"].sel(arm="corrected") + np.array([0.1, 0.2, 0.3])
    summary = conclude(result)
    assert summary["outcome"] == outcome
    assert summary["per_image_test"]["t"] == pytest.approx(0.2 / 0.1 * 3**0.5)


def test_without_a_bias_nothing_is_trained(bsds, tmp_path):
    model = network("pixel")
    for conv in list(model.features.values())[1:]:
        torch.nn.init.dirac_(conv.weight)  # Blur pools centre and surround, which is attraction.
    result = correction(model, bsds, tmp_path / "runs", design=SMALL)
    save_correction(result, Output(tmp_path, "test", {}, []))
    assert json.loads((tmp_path / "summary.json").read_text())["outcome"] == "nothing to correct"
    assert result["before_decoding_error"].max() < 10
    assert not (tmp_path / "runs").exists()


def test_the_t_test_is_scipys():
    values = np.random.default_rng(0).normal(0.2, 1, 200)
    found, expected = t_test(values), stats.ttest_1samp(values, 0)
    assert [found[key] for key in ("t", "p", "df", "low", "high")] == pytest.approx(
        [*expected, expected.df, *expected.confidence_interval()]
    )
    assert found["cohens_d"] == pytest.approx(values.mean() / values.std(ddof=1))


def test_annotated_contours_are_told_from_other_gradients():
    photo, truth, strengths = np.zeros((200, 200, 3)), np.zeros((1, 200, 200), bool), np.zeros((200, 200))
    photo[:, 50:150], truth[0, :, 50] = 1, True
    strengths[:, 45:55], strengths[:, 145:155] = 0.8, 0.3
    assert edge_preference(strengths, photo, truth) == pytest.approx((0.8, 0.3, 1))
    assert edge_preference(strengths[:, ::-1], photo, truth) == pytest.approx((0.3, 0.8, 0))
