import numpy as np
import pytest
from PIL import Image

from networks.images import read_rgb
from networks.loading import load_model
from networks.tasks.contours.data import find_bsds, split_files
from networks.tasks.contours.maps import read_truth
from networks.tasks.contours.prediction import predict_contours
from networks.tasks.contours.score import Benchmark

TRAINED = ["gammanet-mini", "bdcn-mini"]


def step(height, width, column):
    """Dark on the left of `column`, and bright from it on."""
    photo = np.random.default_rng(0).uniform(0.15, 0.2, (height, width, 3))
    photo[:, column:] += 0.6
    return photo


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize(("shape", "max_pixels"), [((97, 131), 10**6), ((301, 403), 30_000)])
def test_a_contour_is_drawn_where_the_edge_is(name, shape, max_pixels):
    contours = predict_contours(load_model(name), step(*shape, 80), max_pixels)
    assert contours.shape == shape
    assert contours.mean(0).argmax() == pytest.approx(79.5, abs=2.6)


@pytest.mark.parametrize("name", TRAINED)
def test_shipped_weights_find_the_contours_that_people_drew(name, data):
    files = split_files(find_bsds(data / "BSDS500"), "test")[:4]
    maps = [predict_contours(load_model(name), read_rgb(photo)) for photo, _ in files]
    assert Benchmark(workers=1).score(maps, [read_truth(truth) for _, truth in files]).ods > 0.7


@pytest.mark.parametrize("name", ["gammanet", "bdcn"])
def test_the_paper_size_weights_do_so_on_the_real_vgg(name, data):
    try:
        network = load_model(name)
    except OSError as error:
        pytest.skip(str(error))
    photo, truth = split_files(find_bsds(data / "BSDS500"), "test")[0]
    found = predict_contours(network, read_rgb(photo)[80:240, 160:352])
    assert Benchmark(radius=4.3).score([found], [read_truth(truth)[:, 80:240, 160:352]]).ods > 0.7


def test_the_command_keeps_namesakes_apart_and_resumes(call, tmp_path):
    (tmp_path / "in").mkdir()
    for name, size in {"a.jpg": (40, 50), "a.png": (3, 2), "b.BMP": (33, 21)}.items():
        Image.fromarray((255 * step(*size, 1)).astype(np.uint8)).save(tmp_path / "in" / name)
    call("predict", "in", "--timesteps", "--nms", "--out", "out")
    maps = {path.name: read_rgb(path).shape[:2] for path in (tmp_path / "out").glob("*.png")}
    assert maps == {"a.jpg.png": (40, 50), "a.png.png": (3, 2), "b.png": (33, 21)}
    assert len(list((tmp_path / "out" / "timesteps").glob("*.png"))) == 3

    kept = (tmp_path / "out" / "a.jpg.png").stat().st_mtime_ns
    Image.new("L", (9, 8)).save(tmp_path / "in" / "b.BMP")
    call("predict", "in", "--nms", "--out", "out")
    assert (tmp_path / "out" / "a.jpg.png").stat().st_mtime_ns == kept
    assert read_rgb(tmp_path / "out" / "b.png").shape[:2] == (8, 9)


def test_a_namesake_from_another_folder_never_replaces_an_earlier_output(miniature, call, tmp_path):
    (tmp_path / "later").mkdir()
    for name, model in {"photo.jpg": "gammanet-mini", "stack.tif": "unet-em"}.items():
        (tmp_path / "later" / name).write_bytes((tmp_path / name).read_bytes())
        call("predict", name, "--model", model, "--out", "out")
        assert "--overwrite" in call("predict", f"later/{name}", "--model", model, "--out", "out", status=2)


def test_a_model_that_draws_no_contours_is_refused():
    with pytest.raises(ValueError, match="does not draw contours"):
        predict_contours(load_model("energy"), step(8, 8, 4))
