import base64
import io
import os
import random
from concurrent.futures import ThreadPoolExecutor

import PIL.Image
import pytest

from deepctx.util.errors import DeepctxError
from deepctx.workspace import images
from deepctx.workspace.images import MAX_ENCODED_BYTES, load_image


def open_image(image):
    decoded = PIL.Image.open(io.BytesIO(base64.b64decode(image.data)))
    assert (decoded.get_format_mimetype(), decoded.size) == (image.media_type, (image.width, image.height))
    return decoded


def test_a_small_image_is_kept_and_its_type_comes_from_its_bytes(tmp_path):
    path = tmp_path / "really-a-jpeg.png"
    PIL.Image.new("RGB", (30, 20)).save(path, "JPEG")
    image = load_image(path)
    assert (open_image(image).format, image.name, base64.b64decode(image.data)) == (
        "JPEG",
        path.name,
        path.read_bytes(),
    )


@pytest.mark.parametrize("suffix", ["gif", "webp", "bmp"])
def test_formats_that_some_servers_reject_become_png(tmp_path, suffix):
    PIL.Image.new("RGB", (30, 20), "red").save(path := tmp_path / f"a.{suffix}")
    assert open_image(load_image(path)).format == "PNG"


def test_a_wide_image_is_scaled_down(tmp_path):
    PIL.Image.new("P", (8000, 40)).save(path := tmp_path / "a.png")
    assert open_image(load_image(path)).size == (2000, 10)


def test_a_large_image_becomes_a_jpeg_within_the_limit(tmp_path):
    PIL.Image.frombytes("RGBA", (800, 800), random.Random(1).randbytes(800 * 800 * 4)).save(path := tmp_path / "a.png")
    image = load_image(path)
    assert open_image(image).format == "JPEG"
    assert len(base64.b64decode(image.data)) <= MAX_ENCODED_BYTES < path.stat().st_size


def test_a_photo_is_rotated_by_its_exif_orientation(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("RGB", (30, 20)).save(path := tmp_path / "a.jpg", exif=exif)
    assert open_image(load_image(path)).size == (20, 30)


def test_an_unusable_image_is_rejected_with_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 10**6)
    PIL.Image.new("1", (2000, 2000)).save(tmp_path / "many_pixels.png")
    PIL.Image.effect_noise((99, 99), 9).save(tmp_path / "truncated.png")
    os.truncate(tmp_path / "truncated.png", 500)
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "huge.png").touch()
    os.truncate(tmp_path / "huge.png", 2**30)
    os.mkfifo(tmp_path / "pipe.png")
    reasons = {
        "many_pixels": "pixels",
        "truncated": "damaged",
        "text": "not a PNG",
        "huge": "50 MB",
        "pipe": "regular",
        "missing": "No such",
    }
    for stem, reason in reasons.items():
        with pytest.raises(DeepctxError, match=f"{stem}.png.*{reason}"):
            load_image(tmp_path / f"{stem}.png")


def test_images_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    PIL.Image.new("RGB", (4000, 4000)).save(path := tmp_path / "a.jpg")
    shrink_image = images._shrink_image
    in_progress = []
    counts = []

    def count_concurrent_calls(image, prefer_png):
        in_progress.append(image)
        try:
            return shrink_image(image, prefer_png)
        finally:
            counts.append(len(in_progress))
            in_progress.pop()

    monkeypatch.setattr(images, "_shrink_image", count_concurrent_calls)
    with ThreadPoolExecutor(4) as pool:
        assert {open_image(image).size for image in pool.map(load_image, [path] * 4)} == {(2000, 2000)}
    assert counts == [1] * 4
