#!/usr/bin/env bash
# The op tests on every CPU kernel and on the simulator, under AddressSanitizer and UBSan (GCC).
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S . -B build/sanitize -G Ninja -DPython_EXECUTABLE="$(command -v python)" \
  -DFLEXNET_SANITIZE=ON -DFLEXNET_SIMULATOR=ON -DFLEXNET_CUDA=OFF \
  -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/build/sanitize/kernels" >/dev/null
runnable='from flexnet.ops._internal.backends import cpu_backends
print(*(f"cpu_{each.name}" for each in cpu_backends()))'
read -ra targets <<<"$(python -c "$runnable") simulator survey"
cmake --build build/sanitize --parallel "$(nproc)" --target "${targets[@]}"

# Python itself is not instrumented, so the runtimes are loaded first. It never frees its own memory.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 FLEXNET_KERNELS="$PWD/build/sanitize/kernels" \
  python -m pytest -q --capture=sys --every-kernel tests/ops \
  --ignore tests/ops/test_torch_integration.py --ignore tests/ops/test_compiling.py
