"""Pictures and the frames of videos, upright and in RGB."""

from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image

from zsbench.encoders.kinds import VIDEOS, BrokenFile
from zsbench.encoders.stills import read_picture

# A file that is cut short often decodes without an error, up to where it ends.
_LEAST_SHARE_DECODED = 0.9


def frames(path: Path, fps: float) -> Iterator[Image.Image]:
    if path.suffix.lower() not in VIDEOS:
        yield read_picture(path)
        return
    try:
        yield from _video(path, fps)
    except (OSError, ValueError, av.FFmpegError) as error:
        raise BrokenFile.because(path, error) from None


def _video(path: Path, fps: float) -> Iterator[Image.Image]:
    """The first frame of each 1 / fps seconds."""
    # From an open file, so that FFmpeg takes no name for an address or a pattern.
    with path.open("rb") as file, av.open(file, "r") as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        stream = container.streams.video[0]
        period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
        start, seconds, due = None, 0.0, 0
        for number, frame in enumerate(container.decode(stream)):
            time = number * period if frame.pts is None else frame.time
            start = time if start is None else start
            seconds = max(seconds, time - start)
            if (slot := int(seconds * fps + 1e-6)) >= due:
                due = slot + 1
                picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
                yield picture.rotate(getattr(frame, "rotation", 0), expand=True)
        if start is None:
            raise ValueError("it has no frame")
        stated = float((stream.duration or 0) * (stream.time_base or 0))
        if seconds + period < _LEAST_SHARE_DECODED * stated - 1:
            raise ValueError(f"it ends after {seconds:.1f} of its {stated:.1f} seconds")
