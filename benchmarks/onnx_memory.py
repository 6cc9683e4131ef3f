"""A photo model's ONNX file on a 12 MP photo: `python -m benchmarks.onnx_memory CHECKPOINT`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import flexnet
from flexnet.data import read_image

from .surveys import command
from .timing import machine, required_data

# In a process of its own, so that the peak is what an app would see.
_APP = """
import re, time, numpy as np, onnxruntime
pixels = np.load("input.npy").transpose(2, 0, 1)[None].astype(np.float32, order="C")
pixels /= 255
session, began = onnxruntime.InferenceSession("model.onnx"), time.perf_counter()
(result,) = session.run(None, {"input": pixels})
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(f"{time.perf_counter() - began:.1f} s, and a peak of {peak / 1e9:.2f} GB")
np.save("output.npy", result[0].transpose(1, 2, 0))
"""


def main(checkpoint: str, folder: Path) -> None:
    photo = read_image(required_data() / "photos/seeding_16mp.jpg").data
    photo = photo[:2988, :4032] // 3  # dark, so that a low-light model has work to do
    np.save(folder / "input.npy", photo)
    export = command("export", f"ckpt={checkpoint}", f"output={folder}/model.onnx")
    subprocess.run(export, check=True, capture_output=True)
    subprocess.run([sys.executable, "-c", _APP], check=True, cwd=folder)
    found = (np.load(folder / "output.npy") * 255).round()
    print(f"Levels from flexnet's: {np.abs(found - flexnet.load(checkpoint)(photo)).max():.0f}")


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
