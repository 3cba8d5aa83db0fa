"""Vectors of pictures, videos, texts and labels, in batches, each cached as it is finished."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsbench._utils.concurrency import prefetched
from zsbench._utils.hashing import file_digest
from zsbench.core.arrays import Array
from zsbench.core.preprocessing import unit_length
from zsbench.encoders.base import (
    BrokenFile,
    Encoded,
    PictureEncoder,
    Prepared,
    Span,
    TextEncoder,
    filled,
    text_windows,
)
from zsbench.encoders.cache import Cache, Entry, intact_bytes, read_entry, write_entry
from zsbench.encoders.kinds import frames, is_timed

# A processor is fastest while a batch stays in its cache, and a GPU when it is kept full.
PICTURES_IN_A_BATCH = {"cpu": 4, "cuda": 64}
TOKENS_IN_A_BATCH = {"cpu": 2048, "cuda": 32768}

_FRAMES_AT_ONCE = 8
_MOST_THREADS = 8
_MOST_WAITING = 256


@dataclass(eq=False)
class Extraction:
    """One instance: a picture, a video or a run of frames."""

    files: Sequence[Path]
    features: Path = field(init=False)
    """A .npy file of (steps, d) features."""
    regions: Path = field(init=False)
    """A .npy file of (regions, d) features, which for a video are the means over its frames."""
    is_cached: bool = False
    fault: BrokenFile | None = None
    frames: int | None = None
    """How many the network is given, once all are decoded."""
    steps: list[Array] = field(default_factory=list)
    region_sums: Array | float = 0.0


Batch = list[tuple[Extraction, Prepared]]


class PictureExtractor:
    """Batches run across instances, while other threads decode what follows and write the cache."""

    def __init__(self, cache: Cache[PictureEncoder], fps: float, grid: int | None = None) -> None:
        self.cache, self.fps, self.grid = cache, fps, grid
        self.region_span: float | None = None
        if grid:
            self.region_span = cache.recalled(lambda own: own.region_span(grid), "span", grid)

    def extract(self, instances: Iterable[Sequence[Path]]) -> Iterator[Extraction]:
        """Each instance in turn, once its files are written. The first new one loads the model."""
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            lookups = prefetched(map(self._look_up, instances), pool, ahead=_MOST_THREADS)
            extractions = chain.from_iterable(lookups)
            for extraction in extractions:
                if self._needs_the_model(extraction):
                    yield from self._through_the_model(chain([extraction], extractions), pool)
                else:
                    yield extraction

    def _look_up(self, files: Sequence[Path]) -> Iterator[Extraction]:
        found = Extraction(files)
        try:
            contents = list(map(file_digest, files))
        except OSError as error:
            found.fault = BrokenFile.because(error.filename, error)
        else:
            key = contents, self.fps if any(map(is_timed, files)) else None
            found.features = self.cache.path(".npy", *key)
            found.regions = self.cache.path(f"-regions{self.grid}.npy", *key)
            needed = [found.features, found.regions] if self.grid else [found.features]
            found.is_cached = all(map(intact_bytes, needed))
        yield found

    def _needs_the_model(self, extraction: Extraction) -> bool:
        if not (extraction.is_cached or extraction.fault):
            try:
                next(frames(extraction.files[0], self.fps), None)
            except BrokenFile as fault:
                extraction.fault = fault
        return not (extraction.is_cached or extraction.fault)

    def _through_the_model(
        self, extractions: Iterator[Extraction], pool: ThreadPoolExecutor
    ) -> Iterator[Extraction]:
        unfinished: deque[Extraction] = deque()

        def finished() -> Iterator[Extraction]:
            done = []
            while unfinished and len(unfinished[0].steps) == unfinished[0].frames:
                done.append(unfinished.popleft())
            return pool.map(self._write, done)

        batches = self._batches(extractions, unfinished, pool)
        for batch, (whole, regions) in _in_parallel(self._encode, batches, self.cache.encoder):
            for place, (extraction, _) in enumerate(batch):
                extraction.steps.append(whole[place])
                if regions is not None:
                    extraction.region_sums = extraction.region_sums + regions[place]
            yield from finished()
        yield from finished()

    def _batches(
        self, extractions: Iterator[Extraction], begun: deque[Extraction], pool: ThreadPoolExecutor
    ) -> Iterator[Batch]:
        size = PICTURES_IN_A_BATCH[self.cache.encoder.device]
        extractions, to_decode = tee(extractions)
        streams = prefetched(map(self._decode, to_decode), pool, ahead=2 * size)
        batch: Batch = []
        waiting = 0
        for extraction, stream in zip(extractions, streams, strict=True):
            begun.append(extraction)
            count = 0
            for frame in chain.from_iterable(stream):
                count += 1
                batch.append((extraction, frame))
                if len(batch) == size:
                    yield batch
                    batch, waiting = [], 0
            extraction.frames, waiting = count, waiting + 1
            if waiting == _MOST_WAITING:  # Those in the cache do not wait for a batch to fill.
                yield batch
                batch, waiting = [], 0
        yield batch

    def _decode(self, extraction: Extraction) -> Iterator[list[Prepared]]:
        """An instance's frames, a few at a time, or none if its features are in the cache."""
        if extraction.is_cached or extraction.fault:
            return
        try:
            pictures = (picture for file in extraction.files for picture in frames(file, self.fps))
            prepared = map(self.cache.encoder.prepare, pictures)
            while some := list(islice(prepared, _FRAMES_AT_ONCE)):
                yield some
        except BrokenFile as fault:
            extraction.fault = fault

    def _encode(self, batch: Batch) -> Encoded:
        if not batch:
            return Encoded(np.empty(0))
        return self.cache.encoder.encode_pictures([frame for _, frame in batch], self.grid)

    def _write(self, extraction: Extraction) -> Extraction:
        if extraction.frames and not extraction.fault:
            write_entry(extraction.features, Entry(np.stack(extraction.steps)))
            if self.grid:
                means = np.asarray(extraction.region_sums) / extraction.frames
                write_entry(extraction.regions, Entry(means))
        extraction.steps, extraction.region_sums = [], 0.0
        return extraction


class Window(NamedTuple):
    text: str
    span: Span
    tokens: int


class TextExtractor:
    """Batches hold windows of like lengths, so that little of them is padding.

    Unless it reads the `whole` of a long text, the encoder cuts it.
    """

    def __init__(self, cache: Cache[TextEncoder], whole: bool) -> None:
        self.cache, self.whole = cache, whole
        self._windows: dict[str, list[Window]] = {}
        self._vectors: dict[str, list[Array]] = defaultdict(list)

    def file(self, text: str) -> Path:
        """A .npy file that holds a text's (windows, d) features, once its batches are encoded."""
        return self.cache.path(".npy", text, self.whole)

    def windows(self, text: str) -> list[Window]:
        """Those of a text that is encoded."""
        entry = read_entry(self.file(text))
        assert entry
        return [Window(text, (start, stop), tokens) for start, stop, tokens in entry.note]

    def batches(self, texts: Iterable[str]) -> list[list[Window]]:
        """The windows of the texts that the cache lacks, longest text first."""
        lacking = [text for text in dict.fromkeys(texts) if not intact_bytes(self.file(text))]
        if not lacking:
            return []
        encoder = self.cache.encoder
        counts = encoder.count_tokens(lacking)
        lengths = {t: min(n, encoder.most_tokens) for t, n in zip(lacking, counts, strict=True)}
        for text, tokens in zip(lacking, counts, strict=True):
            spans = text_windows(encoder, text, tokens) if self.whole else {(0, len(text)): tokens}
            self._windows[text] = [Window(text, *own) for own in spans.items()]
        lacking.sort(key=lambda text: (-lengths[text], text))
        windows = [window for text in lacking for window in self._windows[text]]
        batches, start = [], 0
        while start < len(windows):
            longest = max(lengths[windows[start].text], 64)  # SigLIP pads every text to this.
            size = max(1, TOKENS_IN_A_BATCH[encoder.device] // longest)
            batches.append(windows[start : start + size])
            start += size
        return batches

    def encode(self, batch: list[Window]) -> None:
        vectors = self.cache.encoder.encode_texts([text[slice(*span)] for text, span, _ in batch])
        for (text, _, _), vector in zip(batch, vectors, strict=True):
            self._vectors[text].append(vector)
            if len(self._vectors[text]) == len(self._windows[text]):
                note = [[*own.span, int(own.tokens)] for own in self._windows.pop(text)]
                write_entry(self.file(text), Entry(np.stack(self._vectors.pop(text)), note))


def label_vector(
    cache: Cache[TextEncoder], phrase: str, prompts: Sequence[str]
) -> tuple[Array | None, int]:
    """The mean of the prompts' unit vectors, and the most tokens in one of them.

    There is no vector if the encoder knows none of the words. A label is a batch of its own, so
    that no vector depends on the others, even in its last digit.
    """
    path = cache.path(".label", phrase, list(prompts))
    if not (entry := read_entry(path)):
        encoder, texts = cache.encoder, filled(prompts, phrase)
        vector = np.empty(0)
        if encoder.knows(phrase):
            vectors = encoder.encode_texts(texts)
            vector = vectors[0] if len(vectors) == 1 else unit_length(vectors.mean(axis=0))
        write_entry(path, entry := Entry(vector, int(max(encoder.count_tokens(texts)))))
    return entry.vectors if entry.vectors.size else None, entry.note


def _in_parallel(
    run: Callable[[Batch], Encoded], batches: Iterable[Batch], encoder: PictureEncoder
) -> Iterator[tuple[Batch, Encoded]]:
    """Each batch with its result, in order. Only a few are taken ahead of their turn."""
    import torch  # A call that finds all in the cache does without it.

    threads = torch.get_num_threads()
    workers = threads if encoder.device == "cpu" and encoder.thread_safe else 1
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
    )
    running: deque[tuple[Batch, Future[Encoded]]] = deque()
    try:
        for batch in batches:
            running.append((batch, pool.submit(run, batch)))
            if len(running) > workers:
                first, result = running.popleft()
                yield first, result.result()
        for batch, result in running:
            yield batch, result.result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
