"""Checks of a photo model: `python -m benchmarks.photos CHECKPOINT`, or `--write-clahe DIR`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import skimage
import torch

from flexnet.data import Image, read_image, write_image
from flexnet.ops import reference
from flexnet.tasks import PhotoEnhancer, load_checkpoint

from .timing import HEADER, Case, machine, measure, peak_memory, required_data, row


def write_clahe_pairs(folder: Path) -> None:
    """The lol targets, with scikit-image's adaptive equalisation of them as the new targets."""
    best = []
    for path in sorted(required_data().glob("lol/*/target/*")):
        before, split = read_image(path).data, path.parts[-3]
        after = skimage.util.img_as_ubyte(skimage.exposure.equalize_adapthist(before))
        for side, data in (("input", before), ("target", after)):
            write_image(folder / split / side / f"{path.stem}.png", Image(data))
        if split == "test":
            terms, wanted = (
                np.pad(before.reshape(-1, 3), [(0, 0), (0, 1)], constant_values=255) / 255,
                after.reshape(-1, 3) / 255,
            )
            fitted = (terms @ np.linalg.lstsq(terms, wanted)[0]).clip(0, 1)
            best.append(skimage.metrics.peak_signal_noise_ratio(wanted, fitted))
    print(f"One colour matrix fitted to each test photo's own target: {np.mean(best):.2f} dB")


def check(checkpoint: str) -> None:
    photo = required_data() / "photos/seeding_16mp.jpg"
    enhancer = PhotoEnhancer.from_checkpoint(load_checkpoint(checkpoint))
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(lambda: enhancer.enhance_file(photo, Path(folder) / "out.jpg"))
    print(f"Peak memory from file to file, above the idle process: {peak / 1e6:.0f} MB\n")
    pixels = torch.from_numpy(read_image(photo).data)

    def fused() -> torch.Tensor:
        enhancer.model.enhance_integers(pixels, out := torch.empty_like(pixels))
        return out

    @torch.no_grad()
    def plain() -> torch.Tensor:
        out = enhancer.model.render(
            pixels.permute(2, 0, 1)[None] / 255, None, reference.bilateral_slice_apply
        )
        return (out[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte()

    def within_one_level(ours: torch.Tensor, theirs: torch.Tensor) -> None:
        torch.testing.assert_close(ours.short(), theirs.short(), rtol=0, atol=1)

    case = Case("16 MP, pixels to pixels", 40, fused, {"plain torch": plain}, within_one_level)
    print(HEADER, row(measure(case, rounds=3)), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("checkpoint", nargs="?")
    choice.add_argument("--write-clahe", type=Path)
    arguments = parser.parse_args()
    print(machine())
    if arguments.write_clahe:
        write_clahe_pairs(arguments.write_clahe)
    else:
        check(arguments.checkpoint)


if __name__ == "__main__":
    main()
