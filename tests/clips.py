"""Enhancers with a known effect, and what FFmpeg finds in a clip."""

import json
import subprocess

import numpy as np
import skimage

from flexnet.data.pairs.spec import PhotoSpec
from flexnet.models import HDRNet
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer

PLAIN = PhotoEnhancer(HDRNet(grid_size=4, thumbnail_size=8), PhotoSpec())


def probed(path, entries="-show_streams -count_frames"):
    command = ["ffprobe", "-v", "error", "-of", "json", *entries.split(), path]
    return next(iter(json.loads(subprocess.check_output(command)).values()))


def levels(ffmpeg, path, format="gbrp16le"):
    data = ffmpeg("-i", path, "-vsync passthrough -f rawvideo -pix_fmt", format, "-")
    return np.frombuffer(data, np.uint16) / 257


SCENE = skimage.data.astronaut()[::4, ::4] // 4


def warm():
    """Dims blue, and bends the tones."""
    model = HDRNet(grid_size=4, thumbnail_size=8, color_fit=True)
    model.look.weights[2, 3], model.exposure[1] = 0.7, 0.6
    return PhotoEnhancer(model, PhotoSpec(), crf=0)
