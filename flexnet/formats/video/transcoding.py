"""Decodes a clip, lets a function edit each frame, and encodes it again with all else kept."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np

from ...errors import InputError, suggestion
from ..table import by_suffix
from .pixels import Converter

# A playlist under a video's name must not make FFmpeg open other files or addresses.
_ONLY_THIS_FILE = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpegts"}
_PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow placebo"
# FFmpeg writes any other track into a transport stream too, as data that no player knows.
_IN_BLU_RAY = {"ac3", "eac3", "dts", "truehd", "pcm_bluray", "hdmv_pgs_subtitle"}
_IN_BROADCAST = {"ac3", "eac3", "dts", "aac", "aac_latm", "mp2", "mp3", "opus", "dvb_subtitle"}
_WARM_UP = 0.1  # seconds of sound before a clip's start, which its decoder may need

log = logging.getLogger(__name__)


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) RGB, uint8 or uint16, to be edited in place
    profile: bytes | None
    elapsed: float  # seconds since the frame before
    turns: int  # quarter turns, anticlockwise, that a player gives it


def _encoder(
    container: str, name: str | None, crf: float, preset: str
) -> tuple[Any, dict[str, str]]:
    name = name or ("libvpx-vp9" if container == "webm" else "libx264")
    if preset not in (presets := _PRESETS.split()):
        raise InputError(f"preset={preset}: {suggestion(preset, presets)}")
    if not (isinstance(crf, int | float) and 0 <= crf <= 63):
        raise InputError(f"crf: expected a number from 0 to 63, got {crf!r}.")
    try:
        codec = av.Codec(name, "w")
    except ValueError:
        raise InputError(f"codec={name} is no encoder of FFmpeg's. Try libx264.") from None
    if codec.type != "video":
        raise InputError(f"codec={name} is not for video. Try libx264.")
    if "crf" not in (option.name for option in codec.create().supported_options.private):
        log.warning(f"codec={name} has no crf, and encodes at its own default quality.")
    options = {"preset": preset} if codec.name in ("libx264", "libx265") else {}
    options |= {"x265-params": "log-level=error"} if codec.name == "libx265" else {}
    return codec, options | {"crf": f"{crf:g}"}


def _codec_name(stream: Any) -> str | None:
    return stream.codec_context and stream.codec_context.codec.canonical_name


class Transcoder:
    def __init__(
        self, source: Path, target: Path, codec: str | None, crf: float, preset: str
    ) -> None:
        self.source, self.target = source, target
        self.container = by_suffix("video")[target.suffix.lower()].name
        self.codec, self.options = _encoder(self.container, codec, crf, preset)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise self._damaged(str(error.strerror)) from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.source} is damaged, or no video: {cause}. Copy it again.")

    def _open(self) -> Any:
        path, options = str(self.source.absolute()), dict(_ONLY_THIS_FILE)
        with self._reading():
            return av.open(path, container_options=options, metadata_errors="replace")

    def __enter__(self) -> Self:
        with self._open() as probe, self._reading():
            covers = av.stream.Disposition.attached_pic
            pictures = [each for each in probe.streams.video if not each.disposition & covers]
            self.first = next(probe.decode(pictures[0]), None) if pictures else None
            if self.first is None:
                raise self._damaged("it has no frames")
            index = pictures[0].index
        self.converter = Converter(self.source, self.first, self.codec)
        self.input = self._open()
        self.video = self.input.streams[index]
        self.video.thread_type, self.expected_frames = "AUTO", self.video.frames or None
        self.video.codec_context.options = {"err_detect": "explode"}  # it would paint over damage
        self.rate = self.video.guessed_rate or self.video.average_rate or Fraction(25)
        # An AVI has a frame, if only an empty one, for each unit of time.
        self.unit = 1 / self.rate if self.container == "avi" else self.video.time_base
        tracks = set(map(_codec_name, self.input.streams))
        self.is_blu_ray = bool(tracks & (_IN_BLU_RAY - _IN_BROADCAST))
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()

    def _video_stream(self, output: Any) -> Any:
        first: Any = self.first
        try:
            stream = output.add_stream(self.codec.name, self.rate, self.options)
        except ValueError as error:
            raise InputError(f"{self.target}: {error}. Pick another codec or suffix.") from None
        stream.width, stream.height = first.width, first.height
        stream.pix_fmt, stream.thread_type = self.converter.format, "AUTO"
        stream.time_base = stream.codec_context.time_base = self.unit
        if self.container == "avi":  # it cannot say that frames are stored out of order
            stream.codec_context.max_b_frames = 0
        if self.video.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = self.video.sample_aspect_ratio
        for name, value in self.converter.tags.items():
            setattr(stream.codec_context, name, value)
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            stream.set_display_matrix(np.frombuffer(matrix, np.int32).tolist())
            if self.container not in ("mp4", "mov", "matroska", "webm"):
                raise InputError(f"{self.target} cannot say that it is rotated. Write an .mp4.")
        if first.interlaced_frame:
            log.warning(f"{self.source} is interlaced, and its copy does not say so.")
        try:
            stream.codec_context.open()
        except av.FFmpegError as error:
            raise InputError(
                f"codec={self.codec.name} does not start for {self.source} on this machine "
                f"({error.strerror}). Try libx264."
            ) from error
        return stream

    def _copied_stream(self, output: Any, stream: Any) -> Any:
        """None for one that has to be left out. Sound never is."""
        known = _IN_BLU_RAY if self.is_blu_ray else _IN_BROADCAST
        fits = self.container != "mpegts" or _codec_name(stream) in known
        if fits and stream.type in ("audio", "subtitle", "attachment"):
            with contextlib.suppress(ValueError):
                return output.add_stream_from_template(stream, opaque=True)
        if stream.type == "audio":
            raise InputError(
                f"{self.target} cannot hold the {_codec_name(stream)} sound of "
                f"{self.source}. Write an .mkv, or a {self.source.suffix}."
            )
        log.warning(f"{self.target} is written without the {stream.type} track {stream.index}.")
        return None

    def _streams(self, output: Any) -> dict[int, Any]:
        output.metadata.update(self.input.metadata)
        output.set_chapters(self.input.chapters())
        streams = {}
        for own in self.input.streams:
            is_edited = own.index == self.video.index
            new = self._video_stream(output) if is_edited else self._copied_stream(output, own)
            if new is not None:
                streams[own.index], new.disposition = new, own.disposition
                new.metadata.update({k: v for k, v in own.metadata.items() if k != "encoder"})
        return streams

    def _is_trimmed(self, packet: Any) -> bool:
        """An MP4 keeps what was cut off its start, and hides it. Other containers would play it."""
        is_hidden = packet.is_discard and (packet.pts or 0) * packet.time_base < -_WARM_UP
        return is_hidden and self.container not in ("mp4", "mov")

    def _packets_and_frames(self) -> Iterator[Any]:
        """Fails if the file ends before its header says that it does."""
        packets, end = 0, 0.0
        with self._reading():
            for packet in self.input.demux():
                if packet.is_corrupt:
                    raise self._damaged("a part of it is missing")
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, (time + (packet.duration or 0)) * packet.time_base)
                if packet.stream.index == self.video.index:
                    packets += packet.size > 0
                    yield from packet.decode()
                elif packet.size and not self._is_trimmed(packet):
                    yield packet
        is_counted = self.video.frames and packets >= self.video.frames
        promised = (self.input.duration or 0) / av.time_base
        if self.input.format.name == "avi":  # FFmpeg shortens its duration to fit the file's size
            promised = float(self.video.frames * self.video.time_base)
        if not is_counted and end < promised - 0.25 - 2 / self.rate:
            raise self._damaged(f"it ends after {float(end):.1f} of {promised:.1f} s")

    def _transcode(self, output: Any, edit: Callable[[Frame], None]) -> int:
        streams, count, last = self._streams(output), 0, None
        encoder, unit = streams[self.video.index], self.unit
        scale = self.video.time_base / unit
        usual, durations = max(1, round(1 / (self.rate * unit))), dict[int, int]()

        def encode(frame: Any) -> None:
            for packet in encoder.encode(frame):
                packet.duration = durations.pop(packet.pts, usual)
                output.mux(packet)

        for item in self._packets_and_frames():
            if isinstance(item, av.Packet):
                if item.stream.index in streams:
                    item.stream = streams[item.stream.index]
                    output.mux(item)
                continue
            if item.is_corrupt or (item.width, item.height) != (encoder.width, encoder.height):
                raise self._damaged(f"frame {count} is broken, or of another size")
            time = None if item.pts is None else round(item.pts * scale)
            if time is None or (last is not None and time <= last):  # as AVI has no times
                time = 0 if last is None else last + usual
            pixels = self.converter.to_rgb(item)
            elapsed = float((usual if last is None else time - last) * unit)
            edit(Frame(pixels, self.converter.profile, elapsed, round(item.rotation / 90)))
            frame = self.converter.from_rgb(pixels)
            frame.pts, frame.time_base = time, unit
            durations[time] = round(item.duration * scale) or usual
            encode(frame)
            count, last = count + 1, time
        encode(None)
        return count

    def run(self, path: Path, edit: Callable[[Frame], None]) -> int:
        """Writes to `path`, which stands in for the target. Returns the number of frames."""
        mode = {"mpegts_m2ts_mode": str(int(self.is_blu_ray))} if self.container == "mpegts" else {}
        try:
            with av.open(
                str(path.absolute()), "w", self.container, container_options=mode
            ) as output:
                return self._transcode(output, edit)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise InputError(
                f"{self.target} cannot be written with {self.codec.name} and the tracks of "
                f"{self.source} ({error.strerror}). Write an .mkv, or pick another codec."
            ) from error
