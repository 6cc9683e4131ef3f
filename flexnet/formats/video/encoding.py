"""Chooses a clip's encoder and its options. By default they are those of its own codec."""

import io
import struct
from pathlib import Path
from typing import Any, NamedTuple

import av

from ...errors import InputError, suggestion

_PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow placebo"
_ENCODERS = {"h264": "libx264", "hevc": "libx265", "vp9": "libvpx-vp9", "vp8": "libvpx"}
_ENCODERS |= {"av1": "libsvtav1", "prores": "prores_ks"}
# From the names that decoders give profiles to those that encoders take.
_PROFILES = {
    "libx264": {"Constrained Baseline": "baseline", "Baseline": "baseline", "Main": "main"},
    "prores_ks": {"Proxy": "proxy", "LT": "lt", "Standard": "standard", "HQ": "hq"}
    | {"4444": "4444", "XQ": "4444xq"},
    "dnxhd": {
        f"DNXHR {kind}": f"dnxhr_{kind.lower()}" for kind in ("LB", "SQ", "HQ", "HQX", "444")
    },
}
_OWN_PARAMETERS = {"libx264": "x264-params", "libx265": "x265-params", "libsvtav1": "svtav1-params"}
_BY_QUANTISER = {"mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4", "msmpeg4v2", "h263"}
KNOWS_FIELDS = {"libx264", "mpeg2video", "mpeg4", "prores_ks", "dnxhd", "ffv1", "dvvideo", "v210"}


class Encoding(NamedTuple):
    """The user's settings."""

    codec: str | None
    crf: float
    preset: str

    def check(self) -> None:
        if self.preset not in (presets := _PRESETS.split()):
            raise InputError(f"preset={self.preset}: {suggestion(self.preset, presets)}")
        if not (isinstance(self.crf, int | float) and 0 <= self.crf <= 63):
            raise InputError(f"crf: expected a number from 0 to 63, got {self.crf!r}.")


def _fits(container: str, codec: str) -> bool:
    if container == "mpegts":  # FFmpeg would write any other as data that no player knows
        return codec in ("h264", "hevc", "mpeg2video", "mpeg1video", "mpeg4")
    with av.open(io.BytesIO(), "w", container) as output:
        return codec in output.supported_codecs or _ENCODERS.get(codec) in output.supported_codecs


def encoder_for(source: Path, video: Any, container: str, name: str | None) -> Any:
    """The source's own, unless the user names another, or a container that cannot hold it."""
    own = video.codec_context.codec.canonical_name
    chosen = name or ("libvpx-vp9" if container == "webm" else "libx264")
    if name is None and _fits(container, own):
        is_rgb = own == "h264" and video.codec_context.format.is_rgb
        chosen = "libx264rgb" if is_rgb else _ENCODERS.get(own, own)
    try:
        codec = av.Codec(chosen, "w")
    except ValueError:
        cause = (
            f"codec={name} is no encoder of FFmpeg's"
            if name
            else f"{source} is {own}, which FFmpeg cannot write"
        )
        raise InputError(f"{cause}. Try codec=libx264.") from None
    if codec.type != "video":
        raise InputError(f"codec={name} is not for video. Try libx264.")
    return codec


def _mastering(frame: Any, encoder: str) -> list[str]:
    """The display that an HDR clip was graded on, and its peak light, as the encoder takes them."""
    parameters, is_av1 = [], encoder == "libsvtav1"
    if (data := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        numbers = struct.unpack_from("=20i", bytes(data))
        values = [
            top / (bottom or 1) for top, bottom in zip(numbers[::2], numbers[1::2], strict=True)
        ]
        units = [50_000] * 8 + [10_000] * 2
        text = [f"{v:.5f}" if is_av1 else round(v * u) for v, u in zip(values, units, strict=True)]
        display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*text)
        parameters.append(f"{'master' if encoder == 'libx265' else 'mastering'}-display={display}")
    if (data := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        key = {"libx264": "cll", "libx265": "max-cll", "libsvtav1": "content-light"}[encoder]
        parameters.append("{}={},{}".format(key, *struct.unpack_from("=2I", bytes(data))))
    return parameters


def options_for(
    codec: Any, video: Any, first: Any, encoding: Encoding, own: bool
) -> dict[str, str]:
    """`own` says whether `codec` is that of the source's `video`, whose `first` frame is given."""
    name, options = codec.name, {"crf": f"{encoding.crf:g}"}
    if name in _BY_QUANTISER:
        options = dict.fromkeys(["qmin", "qmax"], str(min(31, max(1, round(encoding.crf / 9)))))
    elif "crf" not in (option.name for option in codec.create().supported_options.private):
        options = {"b": str(video.codec_context.bit_rate or 20_000_000)}
    if name.startswith(("libx264", "libx265")):
        options["preset"] = encoding.preset
    if name == "libvpx":  # whose crf holds only below a bit rate
        options["b"] = "100M"
    if name == "ffv1":
        options |= {"level": "3", "g": "1"}
    if own and (profile := _PROFILES.get(name, {}).get(video.profile)):
        options["profile"] = profile
    if (
        own
        and name == "libx264"
        and "4:4:4" in (video.profile or "")
        and "444" not in first.format.name
    ):
        options["crf"] = "0"  # only lossless clips have that profile with less chroma
    if name in _OWN_PARAMETERS:
        quiet = ["log-level=error"] if name == "libx265" else []
        options[_OWN_PARAMETERS[name]] = ":".join(quiet + _mastering(first, name))
    return {key: value for key, value in options.items() if value}
