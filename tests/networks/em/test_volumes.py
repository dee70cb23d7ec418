from contextlib import suppress

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from networks.architectures import build
from networks.models.network import Preprocessing
from networks.models.unet import UNetArchitecture
from networks.tasks.membranes.score import rand_error, score_membranes
from networks.tasks.membranes.truth import membrane_mask
from networks.tasks.synapses.score import load_truth
from networks.volumes import prediction
from networks.volumes.layouts import find_labelled
from networks.volumes.prediction import predict_section, predict_volume
from networks.volumes.reading import open_volume
from networks.volumes.sections import standardise
from networks.volumes.writing import write_volume
from tests.tissue import tissue, write_tissue

VOLUME = np.random.default_rng(0).integers(0, 256, (11, 9, 13), np.uint8)


def folder(suffix):
    def write(path, volume):
        path.mkdir()
        (path / "Thumbs.db").write_text("stray")
        for z, section in enumerate(volume):
            Image.fromarray(section).save(path / f"{z}{suffix}")

    return write


def hdf5(path, volume=None, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets or {"any/name": volume})


def appended(path, volume):
    for section in volume:
        tifffile.imwrite(path, section, append=True)


FORMATS = {
    "pngs": folder(".PNG"),
    "tiffs": folder(".tif"),
    "unnamed-axis.tif": tifffile.imwrite,
    "lzw.TIFF": lambda path, volume: tifffile.imwrite(path, volume, compression="lzw", metadata=None),
    "imagej.tif": lambda path, volume: tifffile.imwrite(path, volume, imagej=True, truncate=True),
    "appended.tif": appended,
    "one.h5": hdf5,
    "array.zarr": lambda path, volume: zarr.create_array(path, data=volume, zarr_format=2),
    "group.zarr": lambda path, volume: zarr.open_group(path).create_array("volumes/raw", data=volume),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("sixteen_bits", [False, True])
def test_every_format_gives_the_same_sections_and_takes_probabilities(name, sixteen_bits, tmp_path):
    FORMATS[name](tmp_path / name, VOLUME * np.uint16(16) if sixteen_bits else VOLUME)
    volume = open_volume(tmp_path / name)
    np.testing.assert_allclose(volume.load(standardise), list(map(standardise, VOLUME)), atol=1e-5)
    scaled = type(volume)(**vars(volume) | {"sections": [lambda x=x: x / np.float32(255) for x in VOLUME]})
    for _ in range(2):
        write_volume(scaled, tmp_path / "out" / name)
    written = open_volume(tmp_path / "out" / name, "probabilities")
    assert (written.form, len(list((tmp_path / "out").iterdir()))) == (volume.form, 1)
    np.testing.assert_allclose(written.load(), VOLUME / 255, atol=1e-6)


def test_three_sections_saved_as_colour_planes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[:3], photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(open_volume(tmp_path / "a.tif").load(), VOLUME[:3])


def test_what_cannot_be_read_is_named(tmp_path):
    hdf5(tmp_path / "two.h5", a=VOLUME, b=VOLUME + 1)
    with pytest.raises(ValueError, match="Its 3D arrays: a, b"):
        open_volume(tmp_path / "two.h5")
    assert (open_volume(f"{tmp_path}/two.h5:/b")[2] == VOLUME[2] + 1).all()
    folder(".png")(tmp_path / "ragged", [VOLUME[0], VOLUME[1, :5]])
    with pytest.raises(ValueError, match=r"1\.png is 5×13"):
        open_volume(tmp_path / "ragged").load()
    tifffile.imwrite(
        tmp_path / "channels.tif", np.stack([VOLUME] * 2, 1), imagej=True, metadata={"axes": "ZCYX"}
    )
    with pytest.raises(ValueError, match="ZCYX"):
        open_volume(tmp_path / "channels.tif")
    for name in ("unnamed-axis.tif", "lzw.TIFF", "one.h5"):
        FORMATS[name](tmp_path / name, VOLUME)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1200])
        with pytest.raises(ValueError, match="Cannot read"):
            open_volume(tmp_path / name).load()


@pytest.mark.parametrize(
    "layout", [{"metadata": None}, {"imagej": True}, {"compression": "lzw"}, {"ome": True, "tile": (16, 16)}]
)
def test_a_tiff_cut_anywhere_is_refused_or_read_whole(layout, tmp_path):
    tifffile.imwrite(path := tmp_path / "stack.tif", VOLUME, photometric="minisblack", **layout)
    np.testing.assert_array_equal(open_volume(path).load(), VOLUME)
    whole = path.read_bytes()
    for length in range(0, len(whole), len(whole) // 60):
        path.write_bytes(whole[:length])
        with suppress(ValueError):
            np.testing.assert_array_equal(open_volume(path).load(), VOLUME)


def test_an_imagej_count_is_believed_only_where_more_pixels_follow(tmp_path):
    tifffile.imwrite(path := tmp_path / "stack.tif", VOLUME, imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="cut short"):
        open_volume(path)
    tifffile.imwrite(path, VOLUME[0], description="ImageJ=1.54\nimages=5\nslices=5\n", metadata=None)
    np.testing.assert_array_equal(open_volume(path).load(), VOLUME[:1])


def test_the_published_layouts(tmp_path):
    raw, ids, synapses = tissue()
    clefts = np.where(synapses, np.uint64(7), np.uint64(2**64 - 1))
    cremi = {
        "volumes/raw": raw,
        "volumes/labels/neuron_ids": ids.astype("u8"),
        "volumes/labels/clefts": clefts,
    }
    hdf5(tmp_path / "cremi.hdf", **cremi)
    assert (load_truth(find_labelled(tmp_path / "cremi.hdf", "synapses")[0].labels) == synapses).all()
    assert (find_labelled(tmp_path / "cremi.hdf", "membranes")[0].labels.load() == ids).all()
    for depth, split in enumerate(("test", "validation", "train"), 1):
        (tmp_path / "kasthuri" / split).mkdir(parents=True)
        hdf5(tmp_path / "kasthuri" / split / f"{split}.h5", image=raw[:depth], synapse=synapses[:depth])
    assert [len(each.images) for each in find_labelled(tmp_path / "kasthuri", "synapses")] == [3, 2, 1]
    (tmp_path / "snemi").mkdir()
    for name, volume in {"train-input": raw, "train-labels": ids[:, 1:]}.items():
        tifffile.imwrite(tmp_path / "snemi" / f"{name}.tif", volume)
    with pytest.raises(ValueError, match=r"is 5×96×96, but .* is 5×95×96"):
        find_labelled(tmp_path / "snemi", "membranes")


def test_snemi3d_is_split_as_in_the_paper(data):
    training, *held_out = find_labelled(data / "snemi3d", "membranes")
    firsts = [[each.files[0].stem[-2:] for each in split] for split in (training, *held_out)]
    assert firsts == [["00", "00"], ["80", "80"], ["90", "90"]]
    assert membrane_mask(training.labels[40]).mean() == pytest.approx(0.21, abs=0.04)


def test_prediction_resumes_and_leaves_a_blank_section_empty(tmp_path, monkeypatch):
    def interrupt(_label, done, _total):
        if done == 3:
            raise KeyboardInterrupt

    network, computed = build(UNetArchitecture(widths=(2,) * 5), Preprocessing(grey=True)), []
    tifffile.imwrite(tmp_path / "a.tif", [*VOLUME[:4], np.full_like(VOLUME[0], 7)])
    volume = open_volume(tmp_path / "a.tif")
    with pytest.raises(KeyboardInterrupt):
        predict_volume(network, volume, tmp_path / "work", progress=interrupt)
    monkeypatch.setattr(
        prediction, "predict_section", lambda *args: computed.append(1) or predict_section(*args)
    )
    found = predict_volume(network, volume, tmp_path / "work").load()
    assert len(computed) == 2
    np.testing.assert_array_equal(found[:4], [predict_section(network, each) for each in VOLUME[:4]])
    assert not found[4].any()


@pytest.mark.parametrize(("shift", "least", "most"), [(0, 0.9, 1), (3, 0.9, 1), (10, 0, 0.4)])
def test_membranes_match_within_four_pixels(tmp_path, shift, least, most):
    truth = open_volume(write_tissue(tmp_path, depth=2, side=150) / "labels.tif")
    drawn = np.roll(truth.load(membrane_mask), (shift, shift), (1, 2))
    tifffile.imwrite(tmp_path / "found.tif", drawn.astype(np.float32))
    score, errors = score_membranes(open_volume(tmp_path / "found.tif"), truth, seed_level=0.2)
    assert least <= score.ods <= most
    assert (errors.max() < 0.01) == (shift == 0)


def test_labels_of_any_depth_give_the_same_score(tmp_path):
    ids, scores = tissue(depth=1)[1] % 251, []
    tifffile.imwrite(tmp_path / "found.tif", np.roll(membrane_mask(ids[0]), 3, 0).astype(np.float32))
    for labels in (ids.astype(np.uint8), 257 * ids, ids.astype(np.uint64) + np.uint64(2**63)):
        hdf5(tmp_path / "ids.h5", labels)
        volumes = open_volume(tmp_path / "found.tif"), open_volume(tmp_path / "ids.h5", "membranes")
        score, rand_errors = score_membranes(*volumes)
        scores.append((score.ods, *rand_errors))
    assert scores[0] == scores[1] == scores[2]
    assert min(scores[0]) > 0


def test_merging_two_equal_cells_has_a_rand_error_of_a_third():
    labels = np.repeat([[1, 2]], 50, 1).repeat(100, 0)
    assert rand_error(np.ones_like(labels), labels) == pytest.approx(1 / 3, abs=1e-3)


def test_padding_changes_nothing_in_the_tissue():
    section = tissue()[0][0]
    padded = standardise(np.pad(section, ((40, 0), (0, 25))))
    np.testing.assert_allclose(padded[40:, :-25], standardise(section), atol=1e-6)
    assert (padded[:40] == 0.5).all()


def test_a_mask_with_a_stray_grey_is_still_a_mask():
    mask = membrane_mask(tissue()[1][0])
    stray = 255 * mask.astype(np.uint8)
    stray[16, 16] = 3
    np.testing.assert_array_equal(membrane_mask(stray), mask)


def test_images_are_never_their_own_labels(tmp_path):
    hdf5(tmp_path / "alone.h5", VOLUME)
    with pytest.raises(ValueError, match="Cannot find both"):
        find_labelled(tmp_path / "alone.h5", "membranes")
