"""The wheels that check_gpu.sh takes to a machine that has torch and little else."""

import importlib.util
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

MOST_BYTES = 50_000_000
# By the name that each is imported under. What torch itself requires is left out.
WHEELS = {
    "cmake": "cmake==3.24.3",  # the oldest that builds flexnet, and so the smallest
    "lazy_loader": "lazy_loader",
    "yaml": "pyyaml",
    "markdown_it": "markdown-it-py",
    **{name: name for name in ("ninja", "nanobind", "numpy", "packaging", "platformdirs")},
    **{name: name for name in ("pytorch_lightning", "lightning_utilities", "torchmetrics", "tqdm")},
    **{name: name for name in ("pytest", "pluggy", "iniconfig", "pygments", "rich", "mdurl")},
}


def pack(folder: str, python_version: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    options = ["-q", "--no-deps", "--only-binary=:all:", "--python-version", python_version]
    download = [sys.executable, "-m", "pip", "--disable-pip-version-check", "download"]
    subprocess.run([*download, *options, "-d", folder, *WHEELS.values()], check=True)
    size = sum(path.stat().st_size for path in Path(folder).iterdir())
    print(f"{folder} has {size / 1e6:.1f} MB of wheels for Python {python_version}.")
    if size > MOST_BYTES:
        raise SystemExit(f"That is more than {MOST_BYTES / 1e6:.0f} MB.")


def unpack(folder: str, target: str) -> None:
    """Only what this Python lacks. A wheel is a zip file, so this needs no pip."""
    for name, requirement in WHEELS.items():
        if shutil.which(name) if name in ("cmake", "ninja") else importlib.util.find_spec(name):
            continue
        pattern = f"{requirement.partition('=')[0].replace('-', '_')}-*.whl"
        if (wheel := next(Path(folder).glob(pattern), None)) is None:
            raise SystemExit(f"{name} is missing. Run scripts/check_gpu.sh --pack, with a network.")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(target)
    for scripts in Path(target).glob("*.data/scripts"):
        shutil.copytree(scripts, Path(target, "bin"), dirs_exist_ok=True)
    for program in Path(target).glob("**/bin/*"):
        program.chmod(0o755)


if __name__ == "__main__":
    {"pack": pack, "unpack": unpack}[sys.argv[1]](*sys.argv[2:])
