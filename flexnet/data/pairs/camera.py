"""A simulated camera, which takes one scene in good light and in bad. Pictures are (H, W, 3)."""

import io
from dataclasses import dataclass, replace

import numpy as np
import PIL.Image
from scipy.ndimage import gaussian_filter
from scipy.optimize import brentq


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def saturated(picture: np.ndarray, factor: float) -> np.ndarray:
    grey = picture.mean(2, keepdims=True)
    return grey + factor * (picture - grey)


@dataclass(frozen=True)
class Camera:
    """Its tone curve is sRGB's, with a `shoulder` that holds highlights and a power for `contrast`.

    Light is linear, and 1 is white. At the light x, its noise has the variance shot x + read^2.
    It cuts the darkest values off, up to `black`, as cameras do to hide that noise.
    """

    shoulder: float
    contrast: float
    shot: float
    read: float
    black: float = 0.0

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Camera":
        gain = log_uniform(random, 0.15, 3)  # the ISO setting
        shot = 7e-5 * gain * log_uniform(random, 0.7, 4)
        read = 4e-4 * gain * log_uniform(random, 0.5, 1.5)
        black = random.uniform(0.2, 1.2) / 255
        return cls(random.uniform(0.7, 2.5), random.uniform(0.97, 1.15), shot, read, black)

    def quieter(self, share: float) -> "Camera":
        """With that share of the noise, as in a long exposure."""
        return replace(self, shot=self.shot * share**2, read=self.read * share, black=0.0)

    def values(self, light: np.ndarray) -> np.ndarray:
        held = light.clip(0, 1)
        held = held * (1 + self.shoulder) / (1 + self.shoulder * held)
        encoded = np.where(held < 0.0031308, 12.92 * held, 1.055 * held ** (1 / 2.4) - 0.055)
        return encoded**self.contrast

    def light(self, values: np.ndarray) -> np.ndarray:
        encoded = values.clip(0, 1) ** (1 / self.contrast)
        held = np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
        return held / (1 + self.shoulder * (1 - held))

    def exposure_for(self, light: np.ndarray, brightness: float) -> float:
        """The gain that gives a picture that mean value."""
        sample = light[::8, ::8] + 1e-5
        return 2 ** brentq(
            lambda stops: self.values(sample * 2**stops).mean() - brightness, -20, 20, xtol=0.01
        )

    def _noise(self, light: np.ndarray, random: np.random.Generator) -> np.ndarray:
        noise = random.standard_normal(light.shape, np.float32) * np.sqrt(
            self.shot * light + self.read**2
        )
        # A camera's own filter takes small noise out, and leaves the outliers as sparkle.
        sparkle = random.uniform(0, 0.6)
        noise *= np.exp(sparkle * random.standard_normal((*light.shape[:2], 1)) - sparkle**2)
        # Demosaicing and the camera's own filter spread it, and its colour most of all.
        grey, spread = noise.mean(2, keepdims=True), random.uniform(0, 0.8)
        blotch = spread + log_uniform(random, 0.1, 2)
        grain = gaussian_filter(grey, (spread, spread, 0)) * (1 + spread)
        color = gaussian_filter(noise - grey, (blotch, blotch, 0)) * (1 + blotch)
        return grain + color * random.uniform(0.3, 1.2)

    def in_the_dark(
        self, light: np.ndarray, random: np.random.Generator, dtype: type = np.uint8
    ) -> np.ndarray:
        """Pixels, from the little `light` that there is."""
        light = light * np.exp(random.normal(0, 0.08, 3)).astype(np.float32)  # a colour cast
        values = self.values(light + self._noise(light, random) + random.normal(0, 0.1 * self.read))
        values = (saturated(values, random.uniform(0.95, 1.3)) - self.black).clip(0, 1)
        pixels = (np.iinfo(dtype).max * values).round().astype(dtype)
        if dtype != np.uint8 or random.random() < 0.6:
            return pixels
        PIL.Image.fromarray(pixels).save(
            file := io.BytesIO(), "JPEG", quality=int(random.integers(80, 99))
        )
        return np.array(PIL.Image.open(file))
