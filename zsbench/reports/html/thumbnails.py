"""Small pictures inside a page, and the box of a region on one."""

import base64
import io
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from PIL.Image import Image


class Thumbnail(NamedTuple):
    address: str
    width: int
    height: int

    @classmethod
    def of(cls, picture: "Image", pixels: int) -> Self:
        # A strip of one pixel's height must not shrink to none.
        scale, file = pixels / max(picture.size), io.BytesIO()
        width, height = (max(1, round(side * scale)) for side in picture.size)
        picture.resize((width, height), reducing_gap=3).save(file, "JPEG", quality=80)
        return cls(
            "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode(), width, height
        )


class Box(NamedTuple):
    """In fractions of a picture's width and height."""

    left: float
    top: float
    width: float
    height: float


def region_box(
    region: int, grid: tuple[int, int], span: float | None, centre_crop: bool, picture: Thumbnail
) -> Box:
    (rows, columns), sides = grid, (picture.width, picture.height)
    down, across = divmod(region, columns)
    shown = [min(sides) / side if centre_crop else 1.0 for side in sides]
    left, width = _along(across, columns, span, shown[0])
    top, height = _along(down, rows, span, shown[1])
    return Box(left, top, width, height)


def _along(place: int, count: int, span: float | None, shown: float) -> tuple[float, float]:
    """A region's start and length on one side, of which the backbone saw the middle `shown`."""
    span = span or 1 / count
    start = place * (1 - span) / max(1, count - 1)
    return (1 - shown) / 2 + shown * start, shown * span
