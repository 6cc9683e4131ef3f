"""The settings of enhancing."""

from dataclasses import dataclass

from ...errors import InputError
from ..predictor import PredictorSettings
from .light import check_light


@dataclass(frozen=True)
class PhotoSettings(PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for a photo model.

    Attributes:
        strength: 0 leaves a photo as it is, 1 is the model's result, and more exaggerates it.
        quality: of JPEG, lossy WebP and HEIC files, from 1 to 100.
        workers: how many files of a folder are in flight at once.
        brightness: the mean that each result's sRGB values should have, between 0 and 1.
        exposure: or else, by how many stops to change each result.
        sequence: treat the photos of each folder as the frames of a clip, in order of their names.
        smoothing: the seconds over which a clip's grids are averaged. A sequence has 25 frames/s.
        codec: FFmpeg's encoder, with its `crf` and `preset`. By default the source's own.
        discard: write a copy that lacks something of its source, such as a depth map or a data
            track. Otherwise such a file is refused.
    """

    strength: float = 1.0
    quality: int = 95
    workers: int = 3
    brightness: float | str | None = None
    exposure: float = 0.0
    sequence: bool = False
    smoothing: float = 1.0
    codec: str | None = None
    crf: float = 18
    preset: str = "medium"
    discard: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 10:
            raise InputError(f"strength: expected a number from 0 to 10, got {self.strength}.")
        if not 1 <= self.quality <= 100:
            raise InputError(f"quality: expected a number from 1 to 100, got {self.quality}.")
        if self.workers < 1:
            raise InputError(f"workers: expected 1 or more, got {self.workers!r}.")
        if not (isinstance(self.smoothing, int | float) and self.smoothing >= 0):
            raise InputError(f"smoothing: expected 0 seconds or more, got {self.smoothing!r}.")
        for name in ("sequence", "discard"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name}: expected true or false, got {value!r}.")
        check_light(self.brightness, self.exposure)
