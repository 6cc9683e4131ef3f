"""Speed and steadiness on video: `python -m benchmarks.video CHECKPOINT`."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

import flexnet
from flexnet.data import Image, read_image, write_image

from .jobs import best, report
from .timing import machine, required_data

_STEP = 2  # pixels that the picture moves in each frame


def panning(height: int, width: int, frames: int, level: float) -> Iterator[np.ndarray]:
    """Over the 16 MP photo, dimmed to `level`, with new noise in each frame."""
    photo = read_image(required_data() / "photos/seeding_16mp.jpg").data
    random = np.random.default_rng(0)
    photo = photo[:: 2160 // height, :: 2160 // height] * np.float32(level)
    for left in range(0, _STEP * frames, _STEP):
        noise = 3 * random.standard_normal((height, width, 3), np.float32)
        yield (photo[:height, left : left + width] + noise).round().clip(0, 255).astype(np.uint8)


def encode(
    frames: Iterator[av.VideoFrame], path: Path, size: tuple[int, int], **options: str
) -> None:
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", 25, options)
        stream.height, stream.width, stream.thread_type = *size, "AUTO"
        for frame in frames:
            frame.pict_type = av.video.frame.PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def decoded(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(path) as source:
        source.streams.video[0].thread_type = "AUTO"
        yield from source.decode(video=0)


def speed(model: str, folder: Path) -> None:
    size, clip, out = (1080, 1920), folder / "clip.mp4", folder / "out.mp4"
    frames = (av.VideoFrame.from_ndarray(each) for each in panning(*size, 50, 0.7))
    encode(frames, clip, size, preset="veryfast")

    def copy(preset: str) -> None:
        encode(decoded(clip), out, size, crf="18", preset=preset)

    for preset in ("medium", "veryfast"):
        works: dict[str, Callable[[], object]] = {
            "flexnet": partial(flexnet.load(model, preset=preset).predict_file, clip, out),
            "decoding and encoding": partial(copy, preset),
        }
        report(f"50 frames of 1080p, {preset}", best(works, 2))


def flicker(model: str, folder: Path) -> None:
    """How the mean colour of what two frames share changes, less any steady drift.

    With the first frame's grid held throughout, only the pixels' own noise is left: the floor.
    """
    inputs, results = list(panning(270, 480, 60, 0.25)), {}
    (folder / "in").mkdir()
    for number, frame in enumerate(inputs):
        write_image(folder / f"in/{number}.png", Image(frame))
    for name, seconds in {"smoothed": 1.0, "frame by frame": 0, "one grid held": 1e9}.items():
        out = folder / f"out_{seconds}"
        flexnet.load(model, sequence=True, smoothing=seconds).predict_files(folder / "in", out)
        frames = np.stack([read_image(out / f"{n}.png").data for n in range(len(inputs))])
        changes = frames[1:, :, :-_STEP].mean((1, 2)) - frames[:-1, :, _STEP:].mean((1, 2))
        results[name] = changes.std(0).mean()
    print("Flicker, in levels:", ", ".join(f"{name} {each:.4f}" for name, each in results.items()))


if __name__ == "__main__":
    print(machine())
    for check in (flicker, speed):
        with tempfile.TemporaryDirectory() as scratch:
            check(sys.argv[1], Path(scratch))
