"""The settings of enhancing. --help reads this file, so it imports no library."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ...errors import InputError
from ...inference.settings import PredictorSettings


def _check_light(brightness: Any, exposure: Any) -> None:
    def is_number(value: Any) -> bool:
        is_single = not getattr(value, "shape", ())
        return is_single and hasattr(value, "__float__") and not isinstance(value, bool)

    is_mean = is_number(brightness) and 0 < brightness < 1
    if not (is_mean or brightness is None or str(brightness) == "target"):
        raise InputError(
            f"brightness: expected a mean value between 0 and 1, such as 0.45, got {brightness!r}."
        )
    if not (is_number(exposure) and abs(exposure) <= 10):
        raise InputError(f"exposure: expected stops from -10 to 10, got {exposure!r}.")
    if brightness is not None and exposure:
        raise InputError("brightness and exposure both say how bright a result is. Pass one.")


@dataclass(frozen=True)
class PhotoSettings(PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for a photo model.

    Attributes:
        strength: 0 leaves a photo as it is, 1 is the model's result, and more exaggerates it.
        quality: of JPEG, lossy WebP and HEIC files, from 1 to 100.
        workers: how many files of a folder are in flight at once.
        brightness: the mean that each result's sRGB values should have, between 0 and 1. In
            scoring, target stands for each photo's own.
        exposure: or else, by how many stops to change each result.
        sequence: treat the photos of each folder as the frames of a clip, in order of their names.
        smoothing: the seconds over which a clip's grids are averaged. A sequence has 25 frames/s.
        codec: FFmpeg's encoder. By default the source's own.
        crf: that encoder's quality. Lower is better and larger.
        preset: that encoder's speed.
        discard: write a copy that lacks something of its source, such as a depth map or a data
            track. Otherwise such a file is refused.
    """

    without_effect: ClassVar[tuple[str, ...]] = ("workers", "discard")
    for_scoring: ClassVar[tuple[str, ...]] = ("strength", "brightness", "exposure")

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
        _check_light(self.brightness, self.exposure)
