"""Checks of photo models: `python -m benchmarks.photos CHECKPOINT`, or `--write-look DIR`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import skimage
import torch

from flexnet.data import Image, read_image, write_image
from flexnet.ops import reference
from flexnet.ops.reference.bilateral import cubic_terms
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer

from .timing import HEADER, Case, machine, measure, peak_memory, required_data, row


def speed(checkpoint: str) -> None:
    photo = required_data() / "photos/seeding_16mp.jpg"
    enhancer = PhotoEnhancer.from_checkpoint(load_checkpoint(checkpoint))
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(lambda: enhancer.predict_file(photo, Path(folder) / "out.jpg"))
    print(f"Peak memory from file to file, above the idle process: {peak / 1e6:.0f} MB\n")
    pixels = torch.from_numpy(read_image(photo).data)
    target = pixels.clone()
    model: Any = enhancer.model

    def fused() -> torch.Tensor:
        model.enhance_integers(pixels, target)
        return target

    @torch.no_grad()
    def plain() -> torch.Tensor:
        out = model.render(
            pixels.permute(2, 0, 1)[None] / 255, None, reference.bilateral_slice_apply
        )
        return (out[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte()

    def within_one_level(ours: torch.Tensor, theirs: torch.Tensor) -> None:
        torch.testing.assert_close(ours.short(), theirs.short(), rtol=0, atol=1)

    case = Case("16 MP, pixels to pixels", 40, fused, {"plain torch": plain}, within_one_level)
    floor = Case("The same", None, fused, {"a copy": lambda: target.copy_(pixels)}, None)
    print(HEADER, row(measure(case, rounds=1)), row(measure(floor, rounds=5)), sep="\n")


def graded(photo: np.ndarray) -> np.ndarray:
    """A global look: a colour matrix, a gamma and an S-curve."""
    matrix = np.array([[1.1, -0.05, -0.05], [-0.03, 1.02, 0.01], [0.02, -0.1, 1.0]])
    values = (photo / 255 @ matrix.T).clip(0, 1) ** 0.8
    return (255 * (values + values**2 * (3 - 2 * values)) / 2).round().astype(np.uint8)


def write_look_pairs(folder: Path) -> None:
    """One pair to learn from, and others to score. Prints what a plain cubic fit scores."""
    photos = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()]
    photos += [read_image(p).data for p in sorted(required_data().glob("lol/test/target/*"))[:5]]
    for number, photo in enumerate(photos):
        for side, data in (("input", photo), ("target", graded(photo))):
            write_image(
                folder / ("test" if number else "train") / side / f"{number}.png", Image(data)
            )
    terms = [cubic_terms(torch.from_numpy(photo / 255)).numpy() for photo in photos]
    fit = np.linalg.lstsq(terms[0].reshape(-1, 20), graded(photos[0]).reshape(-1, 3))[0]
    scores = [
        skimage.metrics.peak_signal_noise_ratio(
            graded(photo), (own @ fit).round().clip(0, 255), data_range=255
        )
        for photo, own in zip(photos[1:], terms[1:], strict=True)
    ]
    print(f"A plain cubic fit to the training pair: {np.mean(scores):.2f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("checkpoint", nargs="?")
    choice.add_argument("--write-look", type=Path)
    arguments = parser.parse_args()
    print(machine())
    if arguments.write_look:
        write_look_pairs(arguments.write_look)
    else:
        speed(arguments.checkpoint)


if __name__ == "__main__":
    main()
