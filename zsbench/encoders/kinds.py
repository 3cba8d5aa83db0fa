"""What can be said about extraction without loading its libraries."""

from importlib.util import find_spec
from pathlib import Path

from zsbench.core.errors import InputError

DEFAULT_BACKBONE = "microsoft/resnet-50"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_FPS = 1.0

PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
VIDEOS = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")


class BrokenFile(InputError):
    """A picture or a video that cannot be decoded."""


def is_media(path: Path) -> bool:
    return path.suffix.lower() in PICTURES + VIDEOS


def require_extra(purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. In your clone of zsbench, run: "
            'pip install ".[extract]"'
        )


def lasting_name(source: str) -> str:
    """A file's or a folder's absolute path, or a name on the hub as it is."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
