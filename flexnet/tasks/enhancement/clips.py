"""Enhancing video, and folders of frames."""

import contextlib
import hashlib
import itertools
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..._files import atomic, watching_for_change
from ..._terminal import progress_bar
from ...batch.ledger import Job
from ...batch.runner import stamps_of
from ...errors import InputError
from ...formats.images.files import read_image
from ...formats.images.image import Image
from ...formats.table import by_suffix, format_of
from .settings import PhotoSettings
from .steadying import Steadying

_one_clip_at_a_time = threading.Lock()  # an encoder uses every core


def edit_video(
    source: Path,
    target: Path,
    enhance: Callable[[Image], None],
    steadying: Steadying,
    settings: PhotoSettings,
    is_slow: bool,
) -> int:
    """Returns the number of frames. If `enhance` `is_slow`, it gets more threads."""
    entry, check_unchanged = by_suffix("video")[source.suffix.lower()], watching_for_change(source)
    if missing := entry.missing_package():
        raise InputError(missing)
    if not format_of("video", target):
        known = ", ".join(by_suffix("video"))
        raise InputError(f"{target}: a video's name must end in one of {known}.")
    encoding = settings.codec, settings.crf, settings.preset
    with (
        _one_clip_at_a_time,
        entry.load()(source, target, *encoding) as transcoder,
        atomic(target) as partial,
        progress_bar(f"{source.name}: frames", transcoder.expected_frames) as advance,
    ):

        def edit(frame: Any) -> None:
            steadying.elapsed, steadying.turns = frame.elapsed, frame.turns
            enhance(image := Image(frame.pixels, icc_profile=frame.profile))
            assert image.data is frame.pixels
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


class FrameSequence:
    """Each folder's photos as one clip. Frames that were finished before are seen again.

    It puts the `jobs` in order. `new_clip` gives a `PhotoEnhancer` that has seen no frame yet.
    """

    def __init__(self, jobs: list[Job], new_clip: Callable[[], Any]) -> None:
        jobs.sort(key=_in_order)
        frames = [job for job in jobs if not format_of("video", job.source)]
        self.frames, self.places = frames, {job: place for place, job in enumerate(frames)}
        self.new_clip, self.seen = new_clip, 0
        self.folder: Path | None = None
        self.histories: dict[Job, str] = {}  # a frame depends on all that its folder has before it
        for _, shot in itertools.groupby(frames, lambda job: job.source.parent):
            history = hashlib.sha256()
            for job in shot:
                history.update(repr(stamps_of(job.source)).encode())
                self.histories[job] = history.hexdigest()

    def stamps(self, job: Job) -> list[Any]:
        return [self.histories[job]] if job in self.histories else stamps_of(job.source)

    def do(self, job: Job) -> None:
        if job not in self.places:  # a video
            self.new_clip().predict_file(*job)
            return
        if job.source.parent != self.folder:
            self.folder, self.steadied = job.source.parent, self.new_clip()
        missed, self.seen = self.frames[self.seen : self.places[job]], self.places[job] + 1
        for earlier in missed:
            if earlier.source.parent == self.folder:
                with contextlib.suppress(InputError, OSError):  # which its own job reports
                    self.steadied.enhance(read_image(earlier.source))
        self.steadied.predict_file(*job)
