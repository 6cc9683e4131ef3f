"""What a photo model expects of its input. Checkpoints store this."""

import base64
from dataclasses import dataclass, field


@dataclass
class PhotoSpec:
    icc_profile: str | None = None  # the model's colour space, in base64; None stands for sRGB
    # One cubic (3, 20), fitted to the training pairs, which reports score beside the model.
    color_fit: list[list[float]] | None = field(default=None, compare=False)
    aligned_only: bool = field(default=False, compare=False)  # its run left misaligned pairs out

    @classmethod
    def of_profile(cls, profile: bytes | None) -> "PhotoSpec":
        return cls(base64.b64encode(profile).decode() if profile else None)

    @property
    def profile(self) -> bytes | None:
        return base64.b64decode(self.icc_profile) if self.icc_profile else None
