import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from networks.tasks.contours.maps import pair_files, read_map, read_truth

LEVELS = np.random.default_rng(0).integers(0, 256, (6, 9), np.uint8)
LINE = np.eye(6, 9, dtype=bool)


def save(path, content):
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".mat":
        savemat(path, content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        Image.fromarray(content).save(path)
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", LEVELS),
        ("a.PNG", LEVELS.astype(np.uint16) * 257),
        ("a.png", np.dstack([LEVELS] * 3)),
        ("a.png", np.dstack([np.full_like(LEVELS, 255), LEVELS])),
        ("a.npy", LEVELS),
        ("a.npy", LEVELS[None, None] / 255),
        ("a.npy", np.asfortranarray(LEVELS / 255).astype(">f8")),
        ("a.mat", {"result": LEVELS / 255, "seconds": 3}),
        ("a.mat", {"ucm2": np.pad(np.kron(LEVELS / 255, [[0, 0], [0, 1]]), (1, 0))}),
    ],
)
def test_every_form_of_a_map_reads_the_same(tmp_path, name, content):
    np.testing.assert_array_equal(read_map(save(tmp_path / name, content)), LEVELS / 255)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", LEVELS.astype(float), "divide 0–255"),
        ("a.npy", LEVELS / 255 - 0.5, "sigmoid"),
        ("a.npy", np.where(LINE, np.nan, 0), "NaN"),
        ("a.npy", np.zeros((2, 6, 9)), "one H×W array"),
        ("a.npy", np.array([{}]), "plain array"),
        ("a.npy", b"", "Cannot read"),
        ("a.png", LINE.astype(np.uint8), "full range"),
        ("a.png", LEVELS.astype(np.uint16), "full range"),
        ("a.png", np.dstack([LEVELS, LEVELS, ~LEVELS]), "in colour"),
        ("a.mat", {"side": LINE, "fused": LINE}, "side, fused"),
        ("a.mat", b"<html>" * 50, "Cannot read"),
    ],
)
def test_a_doubtful_map_is_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=cause) as error:
        read_map(save(tmp_path / name, content))
    assert name in str(error.value)


@pytest.mark.parametrize("values", [LINE, LINE * np.uint8(1), np.dstack([LINE * np.uint8(255)] * 3)])
def test_truth_as_png_is_one_annotator(tmp_path, values):
    np.testing.assert_array_equal(read_truth(save(tmp_path / "a.png", values)), LINE[None], strict=True)


@pytest.mark.parametrize("drawn", [[LINE], [LINE, LINE[::-1]]])
def test_truth_as_mat_keeps_each_annotator(tmp_path, drawn):
    cells = np.array([{"Segmentation": LEVELS, "Boundaries": lines} for lines in drawn])
    truth = read_truth(save(tmp_path / "a.mat", {"groundTruth": cells}))
    np.testing.assert_array_equal(truth, np.array(drawn), strict=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", LEVELS, "not binary"),
        ("a.png", ~np.eye(30, dtype=bool), "Invert"),
        ("a.png", np.pad(np.ones((9, 9), bool), 9), "marks areas"),
        ("a.mat", {"ucm2": LINE}, "holds ucm2"),
        ("a.mat", {"groundTruth": LINE}, "a cell of structs"),
    ],
)
def test_doubtful_truth_is_refused(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_truth(save(tmp_path / name, content))


def folder(path, *names):
    path.mkdir()
    for name in names:
        (path / name).touch()
    return path


def test_files_pair_by_name_in_string_order(tmp_path):
    maps = folder(tmp_path / "maps", "2.npy", "10.PNG", "3.png", "._2.png", "Thumbs.db")
    truth = folder(tmp_path / "truth", "2.mat", "10.mat")
    assert list(pair_files(maps, truth).items()) == [
        ("10", (maps / "10.PNG", truth / "10.mat")),
        ("2", (maps / "2.npy", truth / "2.mat")),
    ]
    assert pair_files(maps / "2.npy", truth) == {"2": (maps / "2.npy", truth / "2.mat")}
    assert pair_files(maps / "3.png", truth / "2.mat") == {"3": (maps / "3.png", truth / "2.mat")}
    with pytest.raises(FileNotFoundError, match="No truth named 3"):
        pair_files(maps / "3.png", truth)


def test_missing_and_doubled_maps_are_named(tmp_path):
    truth = folder(tmp_path / "truth", "a.mat", "b.mat")
    with pytest.raises(FileNotFoundError, match=r"no map for 1 of the 2 .*: b\."):
        pair_files(folder(tmp_path / "few", "a.png"), truth)
    with pytest.raises(ValueError, match=r"a\.npy and .*a\.png"):
        pair_files(folder(tmp_path / "many", "a.png", "a.npy", "b.png"), truth)
