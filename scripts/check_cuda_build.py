"""Compiles the CUDA kernels as a machine without a GPU does, and checks what that covers."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TUNED = {"sm_80", "sm_90"}  # where no float32 kernel may spill registers
COMMON = {"sm_75", *TUNED, "sm_100", "sm_120"}


def compiler_report(folder: str) -> str:
    options = {
        "Python_EXECUTABLE": sys.executable,
        "FLEXNET_CPU": "OFF",
        "FLEXNET_CUDA": "ON",
        "FLEXNET_CUDA_DETECT": "OFF",
        "CMAKE_CUDA_FLAGS": "-Xptxas=-v",
    }
    configure = ["cmake", "-S", str(ROOT), "-B", folder, "-G", "Ninja"]
    subprocess.run([*configure, *(f"-D{k}={v}" for k, v in options.items())], check=True)
    built = subprocess.run(["cmake", "--build", folder], capture_output=True, text=True)
    if built.returncode:
        raise SystemExit(built.stdout + built.stderr)
    subprocess.run([sys.executable, "-c", "import cuda; cuda.flex_moments"], cwd=folder, check=True)
    if "code=[compute_80,sm_80]" not in Path(folder, "build.ninja").read_text():
        raise SystemExit("The module has no PTX for later GPUs.")
    return subprocess.check_output(["c++filt"], input=built.stdout, text=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = compiler_report(folder)
    pattern = r"Compiling entry function '(.+)' for '(sm_\d+)'\n.*\n.* (\d+) bytes spill stores"
    kernels = [found for found in re.findall(pattern, report) if "double" not in found[0]]
    if missing := COMMON - {architecture for _, architecture, _ in kernels}:
        raise SystemExit(f"The compiler's report lists no kernels for {sorted(missing)}.")
    kernels = [found for found in kernels if found[1] in TUNED]
    spills = [f"{arch}: {size} bytes in {name}" for name, arch, size in kernels if int(size)]
    if spills:
        raise SystemExit("\n".join(["Registers spill:", *spills]))
    print(f"No spills in {len(kernels) // 2} kernels, on sm_80 and sm_90.")


if __name__ == "__main__":
    main()
