"""A picture's file, as a viewer shows it. It needs only Pillow, which the report has too."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from zsbench.encoders.kinds import BrokenFile


def read_picture(path: Path) -> Image.Image:
    try:
        with Image.open(path) as stored:
            return _on_white(_in_8_bits(ImageOps.exif_transpose(stored)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BrokenFile.because(path, error) from None


def _in_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow would clip grey values at 255."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.nan_to_num(np.asarray(picture))
    if picture.mode == "F" and values.max() <= 1:
        values = np.rint(255 * values)
    elif picture.mode.startswith("I;16") or values.max() > 255:
        values = values // 256
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _on_white(picture: Image.Image) -> Image.Image:
    """What is stored under a transparent pixel was never meant to be seen."""
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
