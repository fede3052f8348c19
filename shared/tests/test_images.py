from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shiftkit.vision.images import UnreadableImage, find_images, read_image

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
