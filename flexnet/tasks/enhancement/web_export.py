"""Exports a photo model for the web: weights, a JavaScript module, a shader and a page."""

import base64
import json
from pathlib import Path
from typing import Any

import jinja2
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from ..._files import refuse_overwrite, write_bytes
from ...batch.ledger import guarded
from ...data.pairs.spec import PhotoSpec
from ...errors import InputError
from ...formats.images import color
from ...models import denoiser, lighting, local_tones, low_light
from ...models.hdrnet import HDRNet
from ...models.low_light import LowLightNet
from ...store.checkpoint import Checkpoint

_SOURCES = Path(__file__).with_name("web")
_MODULE_PARTS = "network", "low_light", "colors", "files", "renderer", "look"


def _source(name: str) -> str:
    return (_SOURCES / name).read_text("utf-8")


def _color_space(checkpoint: Checkpoint) -> str:
    profile = PhotoSpec(**checkpoint.preprocessing).profile
    for name, known in {"srgb": None, "display-p3": color.display_p3_profile()}.items():
        if color.same_space(profile, known):
            return name
    raise InputError(
        f"{checkpoint.path} works in {color.profile_name(profile)}, and browsers only in sRGB and "
        "Display P3. Train it with data.color_space=srgb."
    )


def _denoiser_layers(model: LowLightNet) -> dict[str, Tensor]:
    """With channels in fours, as a texel holds them."""
    tensors = {
        f"denoiser.noise_level.{n}": w for n, w in model.denoiser.noise_level.state_dict().items()
    }
    layers = model.denoiser.layers(0, 1)
    for number, parts in enumerate(layers):
        if number >= len(layers) - 2:  # a texel for each pixel of the block
            parts = tuple(F.pad(part.unflatten(-1, (4, 3)), (0, 1)).flatten(-2) for part in parts)  # type: ignore[assignment]
        (weight, bias), name = parts, f"denoiser.{number}"
        inputs, outputs = (-length % 4 for length in weight.shape[2:])
        tensors[f"{name}.weight"] = F.pad(weight, (0, outputs, 0, inputs))
        tensors[f"{name}.bias"] = F.pad(bias, (0, outputs))
    return tensors


def _low_light_settings(model: LowLightNet) -> dict[str, Any]:
    named = vars(lighting) | vars(denoiser) | vars(low_light)
    constants = {
        n: v for n, v in named.items() if n.isupper() and isinstance(v, int | float | tuple)
    }
    return constants | {
        "wellExposed": model.well_exposed,
        "holdsLight": model.holds_light,
        "measuresNoise": model.denoiser.measures_noise,
    }


@torch.no_grad()
def _weights(model: Any, color_space: str) -> bytes:
    tensors: dict[str, Tensor] = {
        n: w for n, w in model.state_dict().items() if not n.startswith(("guides.", "denoiser."))
    }
    for level, guide in enumerate(model.guides):
        units, bias = guide.units()
        parts = {"units": units[:, :4], "unitWeights": units[:, 4], "guideBias": bias}
        tensors |= {f"guide.{level}.{name}": part for name, part in parts.items()}
    profiles = {
        "srgb": color.srgb_profile(),
        "display-p3": color.display_p3_profile(),
        "adobe-rgb": color.adobe_rgb_profile(),
    }
    settings = {
        "colorSpace": color_space,
        "profiles": {name: base64.b64encode(each).decode() for name, each in profiles.items()},
        "thumbnailSize": model.thumbnail_size,
        "levels": len(model.guides),
        "depth": model.depth,
        "autoExposure": model.auto_exposure,
        "identityStart": model.identity_start,
        "pooling": model.pooling,
        "denoise": model.denoise,
        "isSigmoid": model.guides[0].sigmoid,
    }
    if isinstance(model, LowLightNet):
        tensors |= _denoiser_layers(model)
        settings["lowLight"] = _low_light_settings(model)
    if model.tones is not None:
        tensors["tones.basis.weight"] = model.tones.basis.T
        tensors["tones.equalising.weight"] = model.tones.equalising()
        settings["tones"] = {
            "size": model.tones.size,
            "bins": local_tones.BINS,
            "fineSize": model.tones.fine_size,
            "fineBins": local_tones.FINE_BINS,
            "widths": local_tones.WIDTHS,
            "cap": local_tones.CAP,
            "greyScale": local_tones.GREY_SCALE,
        }
    plain = {name: each.float().contiguous().clone() for name, each in tensors.items()}
    return safetensors.torch.save(plain, {"settings": json.dumps(settings)})


def export_web(checkpoint: Checkpoint, folder: Path, overwrite: bool) -> None:
    """Other files in `folder` stay. Without `overwrite`, so do those of these names."""
    model = checkpoint.expect("enhancement").build_model().eval()
    if type(model) not in (HDRNet, LowLightNet):
        raise InputError(
            f"format=web serves flexnet's own photo models, and {checkpoint.path} is a "
            f"{type(model).__name__}. Export it to a .onnx file, which onnxruntime-web runs."
        )
    if folder.is_file():
        raise InputError(f"output: format=web writes a folder, and {folder} is a file.")
    weights, shader = _weights(model, _color_space(checkpoint)), _source("slice.glsl")
    module = "\n".join(_source(f"{name}.js") for name in _MODULE_PARTS)
    page = jinja2.Template(_source("index.html"), keep_trailing_newline=True).render(
        module=module, shader=shader, weights=base64.b64encode(weights).decode()
    )
    texts = {"flexnet.js": module, "slice.glsl": shader, "index.html": page}
    files = {"weights.safetensors": weights} | {name: text.encode() for name, text in texts.items()}
    for name in files:  # all are checked before any is written
        refuse_overwrite(checkpoint.path, folder / name)
    guards = [guarded(checkpoint.path, folder / name, overwrite) for name in files]
    for guard, (name, content) in zip(guards, files.items(), strict=True):
        with guard:
            write_bytes(folder / name, content)
