import numpy as np
import pytest
from PIL import Image

from networks.images import find_images, read_rgb

RGB = np.random.default_rng(0).integers(0, 256, (7, 10, 3), np.uint8)
GREY = RGB[..., 0]


def saved(image, path, **options):
    image.save(path, **options)
    return read_rgb(path)


def assert_shows(pixels, levels):
    assert pixels.dtype == np.float32
    assert pixels.shape == (7, 10, 3)
    np.testing.assert_allclose(pixels, np.broadcast_to(np.atleast_3d(levels) / 255, pixels.shape), atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.PNG"), ("RGB", "a.bmp"), ("RGBA", "a.png"), ("CMYK", "a.tif")]
)
def test_colour_modes_give_the_clean_pixels(tmp_path, mode, name):
    assert_shows(saved(Image.fromarray(RGB).convert(mode), tmp_path / name), RGB)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (GREY, "a.png"),
        (np.dstack([GREY, np.full_like(GREY, 255)]), "a.png"),
        (GREY.astype(np.uint16) * 257, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.pgm"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "a.tif"),
        (GREY.astype(np.float32) / 255, "a.tif"),
    ],
)
def test_grey_of_any_depth_gives_the_clean_pixels(tmp_path, values, name):
    assert_shows(saved(Image.fromarray(values), tmp_path / name), GREY)


def test_a_palette_gives_its_colours(tmp_path):
    image = Image.fromarray(np.arange(70, dtype=np.uint8).reshape(7, 10))
    image.putpalette(RGB.tobytes())
    assert_shows(saved(image, tmp_path / "a.png"), RGB)


def test_transparency_shows_white_and_not_the_hidden_colour(tmp_path):
    opaque = GREY > 100
    image = Image.fromarray(np.dstack([RGB, opaque * np.uint8(255)]))
    assert_shows(saved(image, tmp_path / "a.png"), np.where(opaque[..., None], RGB, 255))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_turns_the_photo_upright(tmp_path, tag, turns, name):
    exif = Image.Exif()
    exif[0x0112] = tag
    assert_shows(saved(Image.fromarray(np.rot90(RGB, turns)), tmp_path / name, exif=exif), RGB)


@pytest.mark.parametrize("side", [8001, 10_000, 20_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(ValueError, match=r"a\.pgm.*64 million pixels"):
        read_rgb(tmp_path / "a.pgm")


def test_unreadable_files_are_named_with_the_cause(tmp_path):
    image = Image.fromarray(RGB)
    image.save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:120])
    (tmp_path / "text.jpg").write_text("Not found")
    image.save(tmp_path / "stack.tif", save_all=True, append_images=[image])
    Image.fromarray(GREY.astype(np.float32)).save(tmp_path / "floats.tif")
    causes = {"cut.png": "damaged", "text.jpg": "not an image", "stack.tif": "frames", "floats.tif": "Scale"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            read_rgb(tmp_path / name)


def test_a_folder_gives_its_images_once_each_in_numeric_order(tmp_path):
    for name in ["10.png", "2.JPG", "2.png", "Thumbs.db", "._2.png", "notes.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    found = find_images([tmp_path, tmp_path / "10.png"])
    assert [path.name for path in found] == ["2.JPG", "2.png", "10.png"]


def test_finding_nothing_is_an_error(tmp_path):
    (tmp_path / "test").mkdir()
    with pytest.raises(FileNotFoundError, match="folders in it: test"):
        find_images(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"No file or folder .*tset"):
        find_images([tmp_path / "tset"])
