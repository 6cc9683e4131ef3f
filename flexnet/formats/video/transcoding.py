"""Decodes a clip, lets a function edit each frame, and encodes it again with all else kept."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.codec.context import Flags

from ...errors import InputError, refuse_loss
from ..table import by_suffix
from .encoding import KNOWS_FIELDS, Encoding, encoder_for, options_for
from .pixels import Converter

# A playlist under a video's name must not make FFmpeg open other files or addresses.
_ONLY_THIS_FILE = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpegts"}
# FFmpeg writes any other track into a transport stream too, as data that no player knows.
_IN_BLU_RAY = {"ac3", "eac3", "dts", "truehd", "pcm_bluray", "hdmv_pgs_subtitle"}
_IN_BROADCAST = {"ac3", "eac3", "dts", "aac", "aac_latm", "mp2", "mp3", "opus", "dvb_subtitle"}
_WARM_UP = 0.1  # seconds of sound before a clip's start, which its decoder may need
# By the kinds of data that FFmpeg attaches to frames.
_FOR_THE_OLD_LOOK = {
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
}
_VIEWS = {"SPHERICAL": "360-degree metadata", "STEREO3D": "stereo metadata"}
_BRANDS = {"major_brand", "minor_version", "compatible_brands"}  # which describe the container
_PLAIN_TAGS = {"title", "artist", "album", "comment", "copyright", "date", "genre", "encoder"}
_PLAIN_TAGS |= {"creation_time", "location", "timecode"}
_PLAIN_TAGS_OF = {"mov": {"make", "model"}, "mp4": {"description", "composer", "album_artist"}}


class Frame(NamedTuple):
    number: int
    profile: bytes | None
    elapsed: float  # seconds since the frame before
    turns: int  # quarter turns, anticlockwise, that a player gives it


Edit = Callable[[Frame, np.ndarray], None]  # in place, on RGB (H, W, 3) of uint8 or uint16


def _codec_name(stream: Any) -> str | None:
    return stream.codec_context and stream.codec_context.codec.canonical_name


class Transcoder:
    """Unless it may `discard` that, it refuses a clip with anything that its copy would lack."""

    def __init__(self, source: Path, target: Path, encoding: Encoding, discard: bool) -> None:
        self.source, self.target, self.encoding, self.discard = source, target, encoding, discard
        self.container = by_suffix("video")[target.suffix.lower()].name
        encoding.check()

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
            return av.open(path, container_options=options)

    def __enter__(self) -> Self:
        with self._open() as probe, self._reading():
            covers = av.stream.Disposition.attached_pic
            pictures = [each for each in probe.streams.video if not each.disposition & covers]
            self.first = next(probe.decode(pictures[0]), None) if pictures else None
            if self.first is None:
                raise self._damaged("it has no frames")
            index = pictures[0].index
        self.input = self._open()
        self.video = self.input.streams[index]
        with contextlib.ExitStack() as unless_ready:
            unless_ready.enter_context(self.input)
            self._choose_encoder()
            unless_ready.pop_all()
        self.video.codec_context.thread_type = "AUTO"
        self.expected_frames = self.video.frames or None
        self.video.codec_context.options = {"err_detect": "explode"}  # it would paint over damage
        self.rate = self.video.guessed_rate or self.video.average_rate or Fraction(25)
        # An AVI has a frame, if only an empty one, for each unit of time.
        self.unit = 1 / self.rate if self.container == "avi" else self.video.time_base
        tracks = set(map(_codec_name, self.input.streams))
        self.is_blu_ray = bool(tracks & (_IN_BLU_RAY - _IN_BROADCAST))
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()

    def _lose(self, what: str) -> None:
        refuse_loss(self.source, self.target, [] if self.discard else [what])

    def _choose_encoder(self) -> None:
        first: Any = self.first
        self.codec = encoder_for(self.source, self.video, self.container, self.encoding.codec)
        self.is_own_codec = self.codec.id == self.video.codec_context.codec.id
        self.converter = Converter(self.source, first, self.codec, self.is_own_codec)
        tags = {key.lower(): value for key, value in self.video.metadata.items()}
        lost = [*self.converter.lost, *["transparency"] * (tags.get("alpha_mode") == "1")]
        dynamic = [name for key, name in _FOR_THE_OLD_LOOK.items() if first.side_data.get(key)]
        # Only a stream that is modelled on the source's carries these.
        self.is_modelled = self.is_own_codec and not dynamic
        self.views = [name for key, name in _VIEWS.items() if first.side_data.get(key)]
        if not self.is_modelled or self.container not in ("mp4", "matroska", "webm"):
            lost += self.views
        self.is_interlaced = first.interlaced_frame and self.codec.name in KNOWS_FIELDS
        if first.interlaced_frame and (self.converter.is_rgb or not self.is_interlaced):
            lost.append("interlacing")
        for what in lost + dynamic:
            self._lose(what)

    def _set_up(self, context: Any) -> None:
        first: Any = self.first
        context.width, context.height = first.width, first.height
        context.pix_fmt = self.converter.encoded_format
        if self.video.sample_aspect_ratio:
            context.sample_aspect_ratio = self.video.sample_aspect_ratio
        for name, value in self.converter.tags.items():
            setattr(context, name, value)

    def _open_encoder(self, encoder: Any) -> None:
        self._set_up(encoder)
        encoder.options = options_for(
            self.codec, self.video, self.first, self.encoding, self.is_own_codec
        )
        encoder.thread_type, encoder.time_base, encoder.framerate = "AUTO", self.unit, self.rate
        if self.codec.name.startswith("mpeg"):  # whose streams count time in frames, or coarsely
            encoder.time_base = 1 / self.rate
        if self.container == "avi":  # it cannot say that frames are stored out of order
            encoder.max_b_frames = 0
        if self.is_interlaced:
            encoder.flags |= Flags.interlaced_dct | Flags.interlaced_me
            encoder.field_order = self.video.codec_context.field_order
        try:
            encoder.open()
        except av.FFmpegError as error:
            raise InputError(
                f"codec={self.codec.name} does not start for {self.source} on this machine "
                f"({error.strerror}). Try libx264."
            ) from error

    def _modelled_stream(self, output: Any) -> Any:
        """With all that the container says about the source's pictures."""
        stream: Any = output.add_stream_from_template(self.video, opaque=True)
        self.encoder: Any = self.codec.create("video")
        if output.format.flags & av.format.Flags.global_header.value:
            self.encoder.flags |= Flags.global_header
        self._open_encoder(self.encoder)
        self._set_up(described := stream.codec_context)
        described.extradata, described.framerate = self.encoder.extradata, self.rate
        described.reorder_depth = self.encoder.reorder_depth
        if self.container in self.input.format.name.split(",") and self.container != "matroska":
            described.codec_tag = self.video.codec_context.codec_tag
        return stream

    def _video_stream(self, output: Any) -> Any:
        try:
            if self.is_modelled:
                stream = self._modelled_stream(output)
            else:
                stream = output.add_stream(self.codec.name, self.rate)
                self.encoder = stream.codec_context
                self._open_encoder(self.encoder)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self.target}: {error}. Pick another codec or suffix.") from None
        stream.time_base = self.unit
        first: Any = self.first
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            stream.set_display_matrix(np.frombuffer(matrix, np.int32).tolist())
            if self.container not in ("mp4", "mov", "matroska", "webm"):
                raise InputError(f"{self.target} cannot say that it is rotated. Write an .mp4.")
        return stream

    def _is_written_anew(self, stream: Any) -> bool:
        """The tracks of a timecode and of chapters are, from the metadata."""
        is_chapters = (
            stream.metadata.get("handler_name") == "SubtitleHandler" and self.input.chapters()
        )
        return stream.type == "data" and bool("timecode" in stream.metadata or is_chapters)

    def _copied_stream(self, output: Any, stream: Any) -> Any:
        """None for one that is left out. Sound never is."""
        known = _IN_BLU_RAY if self.is_blu_ray else _IN_BROADCAST
        fits = self.container != "mpegts" or _codec_name(stream) in known
        if fits and stream.type != "data":
            with contextlib.suppress(ValueError):
                return output.add_stream_from_template(stream, opaque=True)
        if stream.type == "audio":
            raise InputError(
                f"{self.target} cannot hold the {_codec_name(stream)} sound of "
                f"{self.source}. Write an .mkv, or a {self.source.suffix}."
            )
        if not self._is_written_anew(stream):
            self._lose(f"{stream.type} track {stream.index}")
        return None

    def _streams(self, output: Any) -> dict[int, Any]:
        output.metadata.update({k: v for k, v in self.input.metadata.items() if k not in _BRANDS})
        if time := output.metadata.get("creation_time"):
            # Where a clip states it twice, FFmpeg joins both with ";", and cannot parse that.
            output.metadata["creation_time"] = time.split(";")[-1]
        output.set_chapters(self.input.chapters())
        streams = {}
        for own in self.input.streams:
            is_edited = own.index == self.video.index
            new = self._video_stream(output) if is_edited else self._copied_stream(output, own)
            if new is not None:
                streams[own.index], new.disposition = new, own.disposition
                outdated = ["encoder", "alpha_mode"] if is_edited else []
                # The usual name is written anyway. If it is given, a timecode's track gets it too.
                outdated += ["handler_name"] * (
                    own.metadata.get("handler_name") == "VideoHandler"
                    and self.container in ("mp4", "mov")
                )
                new.metadata.update(
                    {k: v for k, v in own.metadata.items() if k.lower() not in outdated}
                )
        return streams

    def _container_options(self) -> dict[str, str]:
        if self.container == "mpegts":
            return {"mpegts_m2ts_mode": str(int(self.is_blu_ray))}
        if self.container not in ("mp4", "mov"):
            return {}
        options = {"strict": "unofficial"} if self.views else {}
        plain = _PLAIN_TAGS | _PLAIN_TAGS_OF[self.container] | _BRANDS
        if any(re.sub(r"-[a-z]{3}$", "", key) not in plain for key in self.input.metadata):
            options["movflags"] = "use_metadata_tags"  # QuickTime's keys, which take any name
        return options

    def pictures(self) -> Iterator[np.ndarray]:
        """Each frame's RGB signal, in a pass of its own."""
        with self._open() as clip, self._reading():
            (video := clip.streams[self.video.index]).codec_context.thread_type = "AUTO"
            yield from map(self.converter.to_rgb, clip.decode(video))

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

    def _transcode(self, output: Any, edit: Edit) -> int:
        streams, count, last = self._streams(output), 0, None
        encoder, unit = self.encoder, self.unit
        scale = self.video.time_base / unit
        usual, durations = max(1, round(1 / (self.rate * unit))), dict[int, int]()

        def encode(frame: Any) -> None:
            for packet in encoder.encode(frame):
                packet.duration = durations.pop(packet.pts, 0) or round(
                    1 / (self.rate * packet.time_base)
                )
                packet.stream = streams[self.video.index]
                output.mux(packet)

        for item in self._packets_and_frames():
            if isinstance(item, av.Packet):
                if item.stream_index in streams:
                    item.stream = streams[item.stream_index]
                    output.mux(item)
                continue
            if item.is_corrupt or (item.width, item.height) != (encoder.width, encoder.height):
                raise self._damaged(f"frame {count} is broken, or of another size")
            time = None if item.pts is None else round(item.pts * scale)
            if time is None or (last is not None and time <= last):  # as AVI has no times
                time = 0 if last is None else last + usual
            elapsed = float((usual if last is None else time - last) * unit)
            about = Frame(count, self.converter.profile, elapsed, round(item.rotation / 90))
            duration = round(item.duration * self.video.time_base / encoder.time_base)
            frame = self.converter.edited(item, functools.partial(edit, about))
            frame.pts, frame.time_base = round(time * unit / encoder.time_base), encoder.time_base
            durations[frame.pts] = duration
            encode(frame)
            count, last = count + 1, time
        encode(None)
        return count

    def run(self, path: Path, edit: Edit) -> int:
        """Writes to `path`, which stands in for the target. Returns the number of frames."""
        mode = self._container_options()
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
