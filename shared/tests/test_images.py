import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from shiftkit.vision.images import UnreadableImage, date_taken, find_images, read_image

RED = (200, 30, 30)


def pixel(path):
    image = read_image(path)
    assert image.mode == "RGB"
    return image.getpixel((0, 0))


def test_every_mode_comes_out_as_the_colour_that_a_person_sees():
    red = Image.new("RGB", (16, 8), RED)
    red.convert("CMYK").save("cmyk.jpg")
    red.save("moving.gif", save_all=True, append_images=[Image.new("RGB", (16, 8), "blue")])
    Image.fromarray(np.full((8, 8), 128 * 257, np.uint16)).save("deep.png")
    Image.new("L", (8, 8), 128).save("grey.png")
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save("clear.png")
    assert pixel("cmyk.jpg") == pytest.approx(RED, abs=4)
    assert pixel("moving.gif") == RED
    assert pixel("deep.png") == pixel("grey.png") == (128, 128, 128)
    assert pixel("clear.png") == (255, 255, 255)


def test_a_phone_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (16, 8)).save("turned.JPG", exif=exif)
    assert read_image("turned.JPG").size == (8, 16)


def test_heic():
    # 64 × 32 pixels of RED; the decoder that we depend on cannot write the format.
    path = Path(__file__).with_name("red.heic")
    assert read_image(path).size == (64, 32)
    assert pixel(path) == pytest.approx(RED, abs=6)


def test_bad_files_are_named(monkeypatch):
    Image.effect_noise((99, 99), 50).save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:2000])
    Path("text.jpg").write_text("hello")
    for name, reason in (("cut", "truncated"), ("text", "not an image"), ("gone", "no such file")):
        with pytest.raises(UnreadableImage, match=f"{name}.jpg: {reason}"):
            read_image(f"{name}.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(UnreadableImage, match="more than 2,000 pixels"):
        read_image("whole.jpg")


def test_a_folder_is_listed_in_natural_order_with_what_was_passed_over():
    Path("p/sub").mkdir(parents=True)
    for name in ("10.jpg", "2.JPG", ".hidden.jpg", "notes.txt", "sub/1.heic"):
        Path("p", name).touch()
    Path("p/sub/loop").symlink_to("..")
    images, skipped = find_images(Path("p"))
    assert [path.name for path in images] == ["2.JPG", "10.jpg", "1.heic"]
    assert [error.reason for error in skipped] == ["hidden", "not an image"]


def gradient(dtype, low, high):
    return np.tile(np.linspace(low, high, 64), (8, 1)).astype(dtype)


@pytest.mark.parametrize(
    "samples",
    [
        gradient("u2", 0, 4095),
        gradient("u2", 29000, 30000),
        gradient("f4", 280, 310),
        gradient("f4", -0.002, 0.002),
        gradient("f8", 0.4, 0.45),
        np.dstack([gradient("u2", 100, 1000)] * 3),
        np.dstack([gradient("f4", 0, 1)] * 3),
    ],
    ids=lambda samples: f"{samples.dtype}-{samples.ndim}-{samples.max():g}",
)
def test_deep_samples_fill_the_range(samples):
    tifffile.imwrite("deep.tif", samples, photometric="rgb" if samples.ndim == 3 else "minisblack")
    row = np.array(read_image("deep.tif"))[0, :, 0]
    np.testing.assert_allclose(row, np.linspace(0, 255, 64), atol=1)
    assert date_taken(Path("deep.tif")) == ""


def test_a_rotated_jpeg_with_a_tag_of_the_wrong_type():
    entries = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.new("RGB", (16, 8)).save("odd.jpg", exif=exif)
    image = read_image("odd.jpg")
    assert image.size == read_image(image).size == (8, 16)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_whole_jpeg_needs_no_end_marker(progressive):
    Image.effect_noise((99, 99), 50).save("whole.jpg", progressive=progressive)
    Path("open.jpg").write_bytes(Path("whole.jpg").read_bytes()[:-2])
    assert read_image("open.jpg").tobytes() == read_image("whole.jpg").tobytes()


def test_a_png_with_megabytes_of_metadata():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 5_000_000, zip=True)
    Image.new("RGB", (8, 8), RED).save("edited.png", pnginfo=text)
    assert pixel("edited.png") == RED


def test_bins_are_passed_over_and_raw_files_named():
    for folder in ("#recycle", "#snapshot", "@Recycle", "$RECYCLE.BIN", "."):
        Path("p", folder).mkdir(parents=True, exist_ok=True)
        Path("p", folder, "a.jpg").touch()
    shutil.copy(Path(__file__).with_name("red.heic"), "p/b.HIF")
    red = Image.new("RGB", (8, 8), RED)
    red.save("p/c.mpo", save_all=True, append_images=[red])
    Path("p/d.CR3").touch()
    images, skipped = find_images(Path("p"))
    assert [path.name for path in images] == ["a.jpg", "b.HIF", "c.mpo"]
    assert pixel("p/b.HIF") == pytest.approx(pixel("p/c.mpo"), abs=6)
    assert [error.item for error in skipped if "RAW" in error.reason] == [str(Path("p/d.CR3"))]


@pytest.mark.parametrize(
    ("stamp", "photo", "sidecar", "expected"),
    [
        ("2019:05:31 14:03:00", "a.jpg", "a.jpg.json", "2019-05-31 14:03:00"),
        ("0000:00:00 00:00:00", "a.jpg", "other.json", ""),
        ("    :  :     :  :  ", "a.jpg", "other.json", ""),
        ("1970:01:01 00:02:11", "a.jpg", "a.jpg.json", "2017-07-14 02:40:00"),
        ("", "a-edited.jpg", "a.jpg.supplemental-metadata.json", "2017-07-14 02:40:00"),
        ("", "a(1).jpg", "a.jpg(1).json", "2017-07-14 02:40:00"),
        ("", "x" * 30 + ".jpg", "x" * 30 + ".jpg.supplementa.json", "2017-07-14 02:40:00"),
    ],
)
def test_dates(stamp, photo, sidecar, expected):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = stamp
    Image.new("RGB", (8, 8)).save(photo, exif=exif)
    Path(sidecar).write_text('{"photoTakenTime": {"timestamp": "1500000000"}}')
    assert date_taken(Path(photo)) == expected
