#!/usr/bin/env bash
# On a machine with a GPU: builds, runs the op tests and compute-sanitizer, and benchmarks.
# Needs torch, pytest, nanobind, CMake and nvcc, and no network.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU.')"

cmake -S . -B build/gpu -DPython_EXECUTABLE="$("$python" -c 'import sys; print(sys.executable)')" \
  -DFLEXNET_CUDA=ON -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/build/gpu/kernels" >/dev/null
cmake --build build/gpu --parallel "$(nproc)"
export FLEXNET_KERNELS=$PWD/build/gpu/kernels FLEXNET_TEST_BACKENDS=cuda
export CUBLAS_WORKSPACE_CONFIG=:4096:8

failed=()
tests=("$python" -m pytest -q tests/ops)
"${tests[@]}" -k cuda || failed+=(tests)
for tool in memcheck racecheck synccheck; do
  # Without torch's allocator, each tensor has bounds of its own. Graph capture needs it.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 timeout 120 compute-sanitizer --tool "$tool" --error-exitcode 1 \
    --kernel-name kns=flexnet "${tests[@]}" -k "cuda and not (f64 or graph)" ||
    failed+=("$tool")
done
"$python" -m benchmarks.gpu || failed+=(benchmarks)
if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}"
  exit 1
fi
