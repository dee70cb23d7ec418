"""The Triton kernels, against torch's own operations in float64. With no GPU, Triton interprets them."""

import copy
import math

import pytest
import torch

from networks.models.elementwise import elementwise
from networks.models.fgru import FGRU, CellSettings, _suppress
from networks.models.norms import InstanceNorm
from tests.agreement import assert_agree, shaken

equations = pytest.importorskip("networks.models.gpu.equations", reason="needs Triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def kernels_only(monkeypatch):
    def backend(*tensors):
        return equations if tensors[0].dtype != torch.float64 else None

    for module in ("elementwise", "norms"):
        monkeypatch.setattr(f"networks.models.{module}.backend_for", backend)
    monkeypatch.setattr(equations, "PROGRAMS", 6)  # So that each takes several tiles.
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def maps(*shape):
    return torch.randn(shape, device=DEVICE, requires_grad=True)


@pytest.mark.parametrize("shape", [(1, 1, 2, 3), (3, 5, 7, 1), (2, 24, 9, 23), (1, 130, 4, 11)])
@pytest.mark.parametrize("mean", [0, 30])
def test_instance_norm(shape, mean):
    norm, activity = shaken(InstanceNorm(shape[1])).to(DEVICE), maps(*shape)
    exact = copy.deepcopy(norm).double()
    found, expected = norm(activity + mean), exact((activity + mean).double())
    assert_agree(found, expected, [activity, *norm.parameters()], [activity, *exact.parameters()])


def test_an_equation_needs_no_derivative_written_for_it():
    def equation(x, gain, y, floor):
        return torch.threshold_(gain * x * x - y, floor, floor) * torch.sigmoid(x * y)

    inputs = [maps(2, 6, 9, 11), maps(6, 1, 1), maps(2, 6, 9, 11)]
    assert_agree(elementwise(equation)(*inputs, 0.5), equation(*(x.double() for x in inputs), 0.5), inputs)


@pytest.mark.parametrize("lesion", [{}, {"rectified": False, "additive": False}])
def test_a_cell_and_its_gradients(lesion):
    cell = shaken(FGRU(20, 3, CellSettings(nu=1, **lesion))).to(DEVICE)
    exact, inputs = copy.deepcopy(cell).double(), [maps(2, 20, 9, 13), maps(2, 20, 9, 13)]
    found, expected = cell(*inputs), exact(*(each.double() for each in inputs))
    assert_agree(found, expected, [*inputs, *cell.parameters()], [*inputs, *exact.parameters()], 2e-4)


def test_a_rectifier_passes_on_nan():
    drive = torch.tensor([[[[-1, 2, math.nan]]]], device=DEVICE)
    found = _suppress(drive, torch.ones_like(drive), torch.ones_like(drive), 0.0, 0.5, 0.0)
    assert found.flatten().tolist() == pytest.approx([0, 1.5, math.nan], nan_ok=True)
