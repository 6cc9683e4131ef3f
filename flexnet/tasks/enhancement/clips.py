"""Enhancing video, and folders of frames."""

import contextlib
import functools
import itertools
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..._files import atomic, watching_for_change
from ..._terminal import progress_bar
from ...batch.ledger import Job, short_hash
from ...batch.runner import Context, Runner
from ...errors import InputError
from ...formats.images.files import read_image
from ...formats.images.image import Image
from ...formats.table import by_suffix, format_of
from .fades import dimming, level_of, through_fade
from .settings import PhotoSettings
from .temporal_smoothing import TemporalSmoother

_one_clip_at_a_time = threading.Lock()  # an encoder uses every core


def edit_video(
    source: Path,
    target: Path,
    enhance: Callable[[Image], None],
    smoother: TemporalSmoother,
    settings: PhotoSettings,
    is_slow: bool,
) -> int:
    """Returns the number of frames. If `enhance` `is_slow`, it gets more threads."""
    entry, check_unchanged = by_suffix("video")[source.suffix.lower()], watching_for_change(source)
    if missing := entry.missing_package():
        raise InputError(f"{source}: {missing}")
    from ...formats.video.encoding import Encoding

    if not format_of("video", target):
        known = ", ".join(by_suffix("video"))
        raise InputError(f"{target}: a video's name must end in one of {known}.")
    encoding = Encoding(settings.codec, settings.crf, settings.preset)
    with (
        _one_clip_at_a_time,
        entry.load()(source, target, encoding, settings.discard) as transcoder,
        atomic(target) as partial,
        progress_bar(f"{source.name}: frames", transcoder.expected_frames) as advance,
    ):
        dims = dimming(map(level_of, transcoder.pictures() if settings.smoothing else ()))

        def edit(frame: Any, pixels: np.ndarray) -> None:
            smoother.elapsed, smoother.turns = frame.elapsed, frame.turns
            smoother.fade_to(dim := dims[frame.number] if frame.number < len(dims) else 1)
            through_fade(image := Image(pixels, icc_profile=frame.profile), dim, enhance)
            assert image.data is pixels
            advance()

        # Threads that wait for each other are slow beside the encoder's, unless they do most work.
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if is_slow else max(1, threads // 2))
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


def _level_of_file(path: Path) -> float:
    with contextlib.suppress(InputError, OSError):  # which its own job reports
        return level_of(read_image(path).data)
    return 1.0


class FrameSequence:
    """Each folder's photos as one clip. Frames that were finished before are seen again.

    It puts the jobs in order. `new_clip` gives a `PhotoEnhancer` that has seen no frame yet.
    """

    def __init__(self, runner: Runner, new_clip: Callable[[], Any]) -> None:
        (jobs := runner.worklist.jobs).sort(key=_in_order)
        frames = [job for job in jobs if not format_of("video", job.source)]
        by_folder = itertools.groupby(frames, lambda job: job.source.parent)
        self.shots = {folder: [job.source for job in shot] for folder, shot in by_folder}
        self.places = {p: place for shot in self.shots.values() for place, p in enumerate(shot)}
        self.digests = {f: short_hash(list(map(runner.digest, s))) for f, s in self.shots.items()}
        self.new_clip, self.seen = new_clip, 0
        self.folder: Path | None = None

    def context_of(self, job: Job) -> Context:
        """A frame depends on those before it, and through a fade on those after it too."""
        return {"frames": self.digests[job.source.parent]} if job.source in self.places else {}

    def _enhance(self, place: int, image: Image) -> None:
        self.with_smoother.smoother.fade_to(self.dims[place])
        through_fade(image, self.dims[place], self.with_smoother.enhance)

    def do(self, job: Job) -> None:
        if job.source not in self.places:  # a video
            self.new_clip().predict_file(*job)
            return
        shot, place = self.shots[job.source.parent], self.places[job.source]
        if job.source.parent != self.folder:
            self.folder, self.with_smoother, self.seen = job.source.parent, self.new_clip(), 0
            is_smoothed = self.with_smoother.settings.smoothing
            self.dims = dimming(map(_level_of_file, shot)) if is_smoothed else np.ones(len(shot))
        missed, self.seen = range(self.seen, place), place + 1
        for earlier in missed:
            with contextlib.suppress(InputError, OSError):
                self._enhance(earlier, read_image(shot[earlier]))
        self.with_smoother.edit_photo(*job, functools.partial(self._enhance, place))
