"""Feeds every reader damaged files: `python -m tests.formats.mutation CASES [SEED [FILE ...]]`.

Each must be read and copied, or get an InputError that names it, in little time and memory.
"""

import faulthandler
import logging
import re
import resource
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import laspy
import numpy as np
import PIL.Image
import plyfile
import torch

from flexnet.data import Cloud, Image, read_cloud, read_image, write_cloud, write_image
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.formats.clouds.writing import write_labelled
from flexnet.formats.images import color
from flexnet.formats.table import by_suffix

AWKWARD = Path(__file__).parent.parent / "awkward"
SECONDS, SPARE_BYTES = 20, 2 << 30
NUMBERS = [b"0", b"-1", b"999999999", b"4294967296", b"1e308", b"nan", b"", b"x"]
WORDS = [
    bytes(4),
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\0\0\0\x80",
    b"\xff" * 8,
    b"\1\0\0\0",
]


def write_seeds(folder):
    """Sound files of every format, and the small awkward ones."""
    random = np.random.default_rng(0)
    cloud = Cloud(
        random.random((60, 3)) * 9,
        random.random((60, 3), np.float32),
        {"label": np.arange(60, dtype="u1")},
    )
    for suffix in (".las", ".laz", ".ply", ".pcd", ".csv", ".xyz"):
        write_cloud(folder / f"sound{suffix}", cloud)
    laspy.read(AWKWARD / "padded_geokeys.las").write(folder / "old.laz")
    np.float32(random.random((60, 4))).tofile(folder / "kitti.bin")
    vertices = np.rec.fromarrays(list(cloud.xyz.T), names="x,y,z")
    faces = np.array([([0, 1, 2],)] * 9, [("vertex_indices", "i4", 3)])
    for text in (False, True):
        elements = [
            plyfile.PlyElement.describe(*each) for each in ((vertices, "vertex"), (faces, "face"))
        ]
        plyfile.PlyData(elements, text).write(folder / f"mesh_{text}.ply")
    (exif := PIL.Image.Exif())[274] = 6
    pixels = random.integers(256, size=(16, 24, 3), dtype=np.uint8)
    photo = Image(
        pixels, None, color.adobe_rgb_profile(), exif.tobytes()[6:], b"<x:xmpmeta/>", dpi=(72, 72)
    )
    for suffix in (".jpg", ".png", ".tif", ".webp", ".heic", ".avif"):
        write_image(folder / f"sound{suffix}", photo)
    known = by_suffix("cloud") | by_suffix("image")
    found = [
        *folder.iterdir(),
        *AWKWARD.glob("*"),
        *AWKWARD.glob("mixed_*/*"),
        *map(Path, sys.argv[3:]),
    ]
    return {
        p: p.read_bytes() for p in sorted(found) if p.suffix in known and p.stat().st_size < 60_000
    }


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        # Mostly in the header, or at the end, where the tables are.
        span, kind = min(len(data), random.choice([120, 700, len(data) + 1])), random.integers(6)
        at = int(random.integers(span + 1))
        at = len(data) - at if random.random() < 0.15 else at
        if kind == 0:
            data[at : at + 1] = random.bytes(1)
        elif kind == 1:
            word = WORDS[random.integers(len(WORDS))]
            data[at : at + len(word)] = word
        elif kind == 2:
            del data[at : at + int(random.choice([1, 4, 50, len(data)]))]
        elif kind == 3:
            data[at:at] = random.bytes(int(random.integers(1, 9)))
        elif kind == 4 and at < len(data):
            data[at] ^= 1 << int(random.integers(8))
        elif number := re.compile(rb"\d+").search(data, at):
            data[number.start() : number.end()] = NUMBERS[random.integers(len(NUMBERS))]
    return data


def use(path):
    target = path.with_stem("copy")
    if path.suffix in by_suffix("image"):
        image = read_image(path)
        color.in_space(image.data[:8], image.icc_profile, None)
        write_image(
            target.with_suffix(".tif") if path.suffix in (".heic", ".avif") else target, image
        )
        return
    count, file = len(read_cloud(path)), open_cloud(path)
    file.units()
    target = target if file.is_copied_to(target) else target.with_suffix(".ply")
    write_labelled(file, target, np.full(count, 2, np.int32), np.ones(count, np.float32))
    assert len(read_cloud(target)) == count


def outcome(path):
    try:
        use(path)
    except InputError as error:
        return (
            "refused" if path.name in str(error) or "copy." in str(error) else f"unnamed: {error}"
        )
    except BaseException:
        return traceback.format_exc(-2)
    return "read"


def main(cases, seed=0):
    logging.disable(logging.CRITICAL), warnings.simplefilter("ignore"), torch.set_num_threads(1)
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as name:
        seeds, outcomes = list(write_seeds(Path(name)).items()), Counter()
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, used + SPARE_BYTES))
        for case in range(cases):
            source, data = seeds[case % len(seeds)]
            (path := Path(name, f"case{source.suffix}")).write_bytes(
                mutated(data, np.random.default_rng([seed, case]))
            )
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            if (result := outcome(path)) not in ("read", "refused") and result not in outcomes:
                print(f"Case {case}, from {source.name}: {result}", flush=True)
            outcomes[result] += 1
    faulthandler.cancel_dump_traceback_later()
    read, refused = outcomes.pop("read", 0), outcomes.pop("refused", 0)
    print(f"{len(seeds)} files: {read} cases read, {refused} refused, {outcomes.total()} faults")
    sys.exit(bool(outcomes) or not (read and refused))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
