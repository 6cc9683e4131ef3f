"""What check_gpu.sh takes to an offline machine: the commands' libraries, and some real data."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

MOST_BYTES = 30_000_000
# Those that a machine for deep learning commonly lacks, by the name that each is imported under.
WHEELS = {"hydra": "hydra-core>=1.3,<1.4", "omegaconf": "omegaconf<2.4"} | {
    name: name for name in ("laspy", "lazrs", "pyproj", "imagecodecs", "webencodings")
}
_GRAMMAR = "antlr4-python3-runtime==4.9.3"  # Hydra's. It is plain Python, and has no wheel.
# Of imagecodecs' 28 MB, PNG and colour management are enough. It loads each codec on demand.
_CODEC_PARTS = "_png.", "_cms.", "_shared", "libpng", "liblcms"
# Patterns in the folder of real data, and how many of the files that each matches are taken.
_DATA: dict[str, int | None] = {"lidarhd/*/*": None, "knn/bcts_2.laz": None}
_DATA |= {f"lol/train/{side}/*": 16 for side in ("input", "target")}
_DATA |= {f"lol/test/{side}/*": 2 for side in ("input", "target")}


def _pip(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "-q", *arguments]
    subprocess.run([*command, "--no-deps"], check=True)


def _drop_unused_codecs(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        kept = {
            name: archive.read(name)
            for name in archive.namelist()
            if ".so" not in name or Path(name).name.startswith(_CODEC_PARTS)
        }
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in kept.items():
            archive.writestr(name, content)


def pack(folder: str, python_version: str) -> None:
    if not (data := os.environ.get("FLEXNET_TEST_DATA")):
        raise SystemExit("Set FLEXNET_TEST_DATA: see docs/reference/benchmarks.md.")
    shutil.rmtree(folder, ignore_errors=True)
    options = "--only-binary=:all:", "--python-version", python_version
    _pip("download", *options, "-d", folder, *WHEELS.values())
    _pip("wheel", "-w", folder, _GRAMMAR)
    _drop_unused_codecs(next(Path(folder).glob("imagecodecs*.whl")))
    for pattern, count in _DATA.items():
        for path in sorted(Path(data).glob(pattern))[:count]:
            copy = Path(folder, "data", path.relative_to(data))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
    print(f"{folder} has {size / 1e6:.1f} MB of data, and of wheels for Python {python_version}.")
    if size > MOST_BYTES:
        raise SystemExit(f"That is more than {MOST_BYTES / 1e6:.0f} MB.")


def unpack(folder: str, target: str) -> None:
    """Only what this Python lacks. A wheel is a zip file, so this needs no pip."""
    if not Path(folder, "data").is_dir():
        raise SystemExit(f"{folder} is missing. Run scripts/check_gpu.sh --pack, with a network.")
    shutil.rmtree(target, ignore_errors=True)
    for name in (*WHEELS, "antlr4"):
        if importlib.util.find_spec(name) is None:
            with zipfile.ZipFile(next(Path(folder).glob(f"{name}*.whl"))) as archive:
                archive.extractall(target)


if __name__ == "__main__":
    {"pack": pack, "unpack": unpack}[sys.argv[1]](*sys.argv[2:])
