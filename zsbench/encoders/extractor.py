"""Features of pictures and videos, kept in the cache as each is finished."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from zsbench._utils.errors import require_extra
from zsbench._utils.files import atomic_path, cache_folder
from zsbench._utils.hashing import digest, file_digest
from zsbench.encoders.kinds import VIDEOS, BrokenFile, lasting_name

_BATCH = 8
_VERSION = 1
"""Raise it when the same network would give other features, so that none are reused."""


class Extractor:
    def __init__(self, backbone: str, fps: float) -> None:
        require_extra("extract", "reading pictures and videos", "transformers", "PIL", "av")
        from zsbench.encoders.backbone import Backbone

        self.backbone, self.fps = lasting_name(backbone), fps
        self._network = Backbone(self.backbone)
        self._folder = cache_folder("features") / digest(_VERSION, self._network.fingerprint())[:16]

    def extract(self, files: Sequence[Path]) -> Path:
        """A .npy file with the (steps, d) features of a picture, a video or a run of frames."""
        from zsbench.encoders.media import frames

        try:
            contents = list(map(file_digest, files))
        except OSError as error:
            raise BrokenFile(f"{error.filename} ({error.strerror})") from None
        rate = self.fps if any(file.suffix.lower() in VIDEOS for file in files) else None
        path = self._folder / f"{digest(contents, rate)[:32]}.npy"
        if not path.exists():
            pictures = (self._network.resized(p) for file in files for p in frames(file, self.fps))
            batches = iter(lambda: list(islice(pictures, _BATCH)), [])
            features = np.concatenate(list(map(self._network, batches)))
            with atomic_path(path) as temporary, temporary.open("wb") as out:
                np.save(out, features)
        return path
