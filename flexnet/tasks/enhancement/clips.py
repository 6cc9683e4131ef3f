"""Enhancing video, and folders of frames."""

import contextlib
import hashlib
import itertools
import logging
import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from ..._files import atomic, refuse_overwrite, watching_for_change
from ..._terminal import progress_bar
from ...errors import InputError
from ...formats import video
from ...formats.images.files import read_image
from ...formats.images.image import Image
from ...models.protocols import Planned
from ..jobs import Batch
from ..ledger import Job
from .steadying import Steadying

if TYPE_CHECKING:
    from .enhancer import PhotoEnhancer

_one_clip_at_a_time = threading.Lock()  # an encoder uses every core

log = logging.getLogger(__name__)


def _steadied(enhancer: "PhotoEnhancer", steadying: Steadying) -> "PhotoEnhancer":
    if steadying.seconds and not isinstance(enhancer.model, Planned):
        log.warning(f"{type(enhancer.model).__name__} has no grids to smooth, and may flicker.")
    return enhancer.changed(steadying=steadying)


def enhance_video(enhancer: "PhotoEnhancer", source: Path, target: Path) -> int:
    refuse_overwrite(source, target)
    video.check_writable(target)
    from ...formats.video.transcoding import Encoding, Frame, Transcoder

    steadying, check_unchanged = Steadying(enhancer.smoothing), watching_for_change(source)
    steadied, encoding = _steadied(enhancer, steadying), (enhancer.crf, enhancer.preset)
    with (
        _one_clip_at_a_time,
        Transcoder(source, target, Encoding(enhancer.codec, *encoding)) as transcoder,
        atomic(target) as partial,
        progress_bar(f"{source.name}: frames", transcoder.expected_frames) as advance,
    ):

        def edit(frame: Frame) -> None:
            steadying.elapsed, steadying.turns = frame.elapsed, frame.turns
            steadied.enhance(image := Image(frame.pixels, icc_profile=frame.profile))
            assert image.data is frame.pixels
            advance()

        # Threads that wait for each other are slow beside the encoder's, unless they do most work.
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if enhancer.takes_brightness else max(1, threads // 2))
        try:
            frames = transcoder.run(partial, edit)
        finally:
            torch.set_num_threads(threads)
        check_unchanged()
    return frames


def _in_order(job: Job) -> tuple[Path, list[str | int]]:
    """So that frame_9 comes before frame_10."""
    parts = re.split(r"([0-9]+)", job.source.name.casefold())
    return job.source.parent, [int(part) if at % 2 else part for at, part in enumerate(parts)]


class Sequence(Batch):
    """Each folder's photos as one clip. Frames that were finished before are seen again."""

    predictor: "PhotoEnhancer"

    def __init__(self, predictor: "PhotoEnhancer", jobs: list[Job]) -> None:
        jobs.sort(key=_in_order)
        super().__init__(predictor, jobs)
        frames = [job for job in jobs if job.source.suffix.lower() not in video.SUFFIXES]
        self.frames, self.places = frames, {job: place for place, job in enumerate(frames)}
        self.seen = 0
        self.folder: Path | None = None
        self.steadied = _steadied(predictor, Steadying(predictor.smoothing))
        self.histories: dict[Job, str] = {}  # a frame depends on all that its folder has before it
        for _, shot in itertools.groupby(frames, lambda job: job.source.parent):
            history = hashlib.sha256()
            for job in shot:
                history.update(repr(super().stamps(job)).encode())
                self.histories[job] = history.hexdigest()

    def stamps(self, job: Job) -> list[Any]:
        return [self.histories[job]] if job in self.histories else super().stamps(job)

    def run(self, job: Job) -> None:
        if job not in self.places:
            self.predictor.predict_file(*job)
            return
        if job.source.parent != self.folder:
            self.folder = job.source.parent
            self.steadied.steadying = Steadying(self.predictor.smoothing)
        missed, self.seen = self.frames[self.seen : self.places[job]], self.places[job] + 1
        for earlier in missed:
            if earlier.source.parent == self.folder:
                with contextlib.suppress(InputError, OSError):  # which its own job reports
                    self.steadied.enhance(read_image(earlier.source))
        self.steadied.enhance_file(*job)
