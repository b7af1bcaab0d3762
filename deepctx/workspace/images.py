"""Decoding images, and converting each one, once, to a format and size that every provider accepts."""

import base64
import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

lazy import PIL.Image
lazy import PIL.ImageOps

from deepctx.session.entries import Image
from deepctx.util.errors import DeepctxError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
MAX_FILE_BYTES = 50 * 2**20
MAX_PIXELS = 64_000_000
MAX_SIDE_PIXELS = 2000  # Claude's limit once a request holds over 20 images
MAX_ENCODED_BYTES = 1_500_000  # so that a dozen stay under Anthropic's 32 MB limit for a request
_READABLE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_EXIF_ORIENTATION_TAG = 0x0112
_UPRIGHT_ORIENTATION = 1
# A step may read ten images at once. Decoding one can take 500 MB, which the allocator keeps for each thread.
_DECODER_THREAD = ThreadPoolExecutor(1)


class _EncodedImage(NamedTuple):
    format: str
    data: bytes
    size: tuple[int, int]


def load_image(path: Path) -> Image:
    """Read and convert the image at `path`. Blocks; raises DeepctxError if it is unreadable or too large."""
    return _DECODER_THREAD.submit(lambda: _convert_image(_read_file(path), path.name)).result()


def decode_image(data: bytes) -> Image:
    """Convert an image that has no file, such as one from the clipboard or an MCP server."""
    return _DECODER_THREAD.submit(_convert_image, data, "").result()


def _read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise DeepctxError(f"{path.name} is not a regular file.")
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DeepctxError(f"Cannot read {path.name}: {error.strerror}.") from None


def _convert_image(data: bytes, name: str) -> Image:
    label = name or "The image"
    if len(data) > MAX_FILE_BYTES:
        raise DeepctxError(f"{label} is larger than {MAX_FILE_BYTES >> 20} MB.")
    try:
        with warnings.catch_warnings(action="ignore"):
            encoded = _fit_to_limits(data)
    except PIL.Image.DecompressionBombError:
        raise DeepctxError(f"{label} has more than {MAX_PIXELS // 10**6} million pixels.") from None
    except OSError, ValueError, SyntaxError:
        raise DeepctxError(f"{label} is damaged, or is not a PNG, JPEG, GIF, WebP or BMP image.") from None
    return Image(f"image/{encoded.format.lower()}", base64.b64encode(encoded.data).decode(), *encoded.size, name)


def _fit_to_limits(data: bytes) -> _EncodedImage:
    """Keep an upright PNG or JPEG that is within the limits byte for byte, and re-encode anything else."""
    with PIL.Image.open(io.BytesIO(data), formats=_READABLE_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        is_within_limits = max(image.size) <= MAX_SIDE_PIXELS and len(data) <= MAX_ENCODED_BYTES
        image.draft(None, (MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))  # a JPEG can be decoded at a fraction of its size
        image.load()
        is_upright = image.getexif().get(_EXIF_ORIENTATION_TAG, _UPRIGHT_ORIENTATION) == _UPRIGHT_ORIENTATION
        if is_within_limits and is_upright and image.format in ("PNG", "JPEG"):
            return _EncodedImage(image.format, data, image.size)
        PIL.ImageOps.exif_transpose(image, in_place=True)
        return _shrink_image(image, prefer_png=image.format not in ("JPEG", "MPO"))


def _shrink_image(image: PIL.Image.Image, prefer_png: bool) -> _EncodedImage:
    """Scale `image` down to the limits. PNG keeps text sharp, so it is used where it is small enough."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    if prefer_png:
        encoded = _encode_image(image, "PNG", compress_level=3)
        if len(encoded.data) <= MAX_ENCODED_BYTES:
            return encoded
    if mode == "RGBA":
        image = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while True:
        encoded = _encode_image(image, "JPEG", quality=85)
        if len(encoded.data) <= MAX_ENCODED_BYTES:
            return encoded
        side_pixels = max(image.size) * 3 // 4
        image.thumbnail((side_pixels, side_pixels))


def _encode_image(image: PIL.Image.Image, image_format: str, **options: int) -> _EncodedImage:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return _EncodedImage(image_format, buffer.getvalue(), image.size)
