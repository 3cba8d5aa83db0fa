"""A picture's file, upright and in RGB. It needs only Pillow, which the report has too."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from zsbench.encoders.kinds import BrokenFile


def read_picture(path: Path) -> Image.Image:
    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I;16"):  # Pillow would clip these at 255.
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return picture.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BrokenFile.because(path, error) from None
