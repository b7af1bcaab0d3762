"""Images that are dropped on the terminal or pasted from the clipboard."""

import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote
lazy import tempfile

lazy from PIL import Image, ImageGrab

from deepctx.settings.paths import get_pasted_images_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.files import create_private_directory
from deepctx.workspace.images import IMAGE_SUFFIXES

_MAX_DROP_CHARS = 10_000


def parse_dropped_images(pasted_text: str) -> list[str]:
    """Return the paths in `pasted_text` if it consists only of existing image files, else an empty list.

    Terminals paste a dropped file as a bare path, as a quoted or escaped path, or as a file URL.
    """
    if len(pasted_text) > _MAX_DROP_CHARS:
        return []
    if not pasted_text.strip(" \r\n'\"").lower().endswith(IMAGE_SUFFIXES):
        return []
    tokenizations = [[pasted_text.strip()]]
    with suppress(ValueError):
        tokenizations.append(shlex.split(pasted_text))
    for tokens in tokenizations:
        paths = [_parse_path(token) for token in tokens]
        if all(_is_image_file(path) for path in paths):
            return paths
    return []


def save_clipboard_image() -> Path:
    """Save the clipboard's image as a PNG file in the cache directory. This blocks, so call it in a thread."""
    try:
        image = ImageGrab.grabclipboard()
        if not isinstance(image, Image.Image):
            raise DeepctxError("The clipboard holds no image. Use the terminal's paste key for text.")
        directory = create_private_directory(get_pasted_images_directory())
        with tempfile.NamedTemporaryFile(dir=directory, prefix="", suffix=".png", delete=False) as file:
            image.save(file, "PNG")
    except NotImplementedError as error:
        raise DeepctxError("Reading the clipboard needs wl-paste or xclip. @path attaches an image file.") from error
    except (OSError, Image.DecompressionBombError) as error:
        raise DeepctxError(f"Cannot read an image from the clipboard: {error}") from error
    return Path(file.name)


def _parse_path(token: str) -> str:
    if token.startswith("file://"):
        return unquote(token.removeprefix("file://"))
    return token


def _is_image_file(path: str) -> bool:
    return path.startswith("/") and path.lower().endswith(IMAGE_SUFFIXES) and Path(path).is_file()
