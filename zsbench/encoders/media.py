"""Pictures and the frames of videos, as a viewer shows them."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from zsbench.encoders.kinds import VIDEOS, BrokenFile
from zsbench.encoders.stills import read_picture

# A file that is cut short often decodes without an error, up to where it ends.
_LEAST_SHARE_DECODED = 0.9
_SPARE_SECONDS = 0.25


def frames(path: Path, fps: float) -> Iterator[Image.Image]:
    if path.suffix.lower() not in VIDEOS:
        yield read_picture(path)
        return
    try:
        yield from _video(path, fps)
    except (OSError, ValueError, av.FFmpegError) as error:
        raise BrokenFile.because(path, error) from None


def _video(path: Path, fps: float) -> Iterator[Image.Image]:
    """The first frame of each 1 / fps seconds, or where none starts, the one that stays on show."""
    # From an open file, so that FFmpeg takes no name for an address or a pattern.
    with path.open("rb") as file, av.open(file, "r", metadata_errors="ignore") as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        stream = container.streams.video[0]
        period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
        ends = Ends()
        start, shown, seconds, due = None, None, 0.0, 0
        for number, frame in enumerate(ends.decode(container, stream)):
            time = number * period if frame.pts is None else frame.time
            start = time if start is None else start
            seconds = max(seconds, time - start)
            slot = int(seconds * fps + 1e-6)
            if shown is not None and slot > due:
                yield from repeat(_picture(shown, stream), slot - due)
            if slot >= due:
                due = slot + 1
                yield _picture(frame, stream)
            shown = frame
        if start is None or shown is None:
            raise ValueError("it has no frame")
        ends.check_whole(container, stream, start + seconds + period)
        yield from repeat(
            _picture(shown, stream), round((ends.of_video - start) * fps - 0.01) - due
        )


def _picture(frame: av.VideoFrame, stream: VideoStream) -> Image.Image:
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    if (ratio := stream.sample_aspect_ratio) and ratio != 1:  # Its pixels are not square.
        picture = picture.resize((max(1, round(picture.width * ratio)), picture.height))
    return picture.rotate(frame.rotation, expand=True)


class Ends:
    """When the packets that were read end, in seconds."""

    def __init__(self) -> None:
        self.of_video = self.of_any = 0.0

    def decode(self, container: InputContainer, stream: VideoStream) -> Iterator[av.VideoFrame]:
        for packet in container.demux():
            is_ours = packet.stream.index == stream.index
            if packet.pts is not None and packet.time_base:
                end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self.of_any = max(self.of_any, end)
                self.of_video = max(self.of_video, end) if is_ours else self.of_video
            if is_ours:
                yield from stream.decode(packet)

    def check_whole(self, container: InputContainer, stream: VideoStream, shown: float) -> None:
        """Matroska states only the whole file's length, which may be that of its sound."""
        reached, stated = max(self.of_video, shown), stream.duration or 0
        if container.format.name == "avi":  # FFmpeg shortens the duration, but not this count.
            stated = max(stated, stream.frames)
        seconds = float(stated * (stream.time_base or 0))
        if not seconds:
            reached, seconds = max(reached, self.of_any), (container.duration or 0) / av.time_base
        if reached < _LEAST_SHARE_DECODED * seconds - _SPARE_SECONDS:
            raise ValueError(f"it ends after {reached:.1f} of its {seconds:.1f} seconds")
