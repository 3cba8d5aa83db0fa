"""What can be said about extraction without loading its libraries."""

from pathlib import Path

from zsbench._utils.errors import InputError

DEFAULT_BACKBONE = "microsoft/resnet-50"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_JOINT_MODEL = "google/siglip-base-patch16-224"
SYNTHETIC_SPACE = "zsbench:synthetic"  # No name on the hub has a colon.
DEFAULT_FPS = 1.0

PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
VIDEOS = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")


class BrokenFile(InputError):
    """A picture or a video that cannot be decoded."""

    @classmethod
    def because(cls, path: Path | str, error: Exception) -> "BrokenFile":
        return cls(f"{path} ({getattr(error, 'strerror', None) or error})")


def is_media(path: Path) -> bool:
    return path.suffix.lower() in PICTURES + VIDEOS


def lasting_name(source: str) -> str:
    """A file's or a folder's absolute path, or a name on the hub as it is."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source
