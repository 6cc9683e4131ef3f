#!/usr/bin/env bash
# Builds the CPU kernels with Clang and tests them, and cross-compiles them into a Windows program.
# Needs Debian's clang, lld and g++-mingw-w64-x86-64-posix. If wine is there, that program is run.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build/clang

# Clang's build has plain threads in place of OpenMP, as those for macOS and Windows have.
cmake -S . -B "$build" -G Ninja -DPython_EXECUTABLE="$(command -v python)" -DFLEXNET_CUDA=OFF \
  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$build/kernels" >/dev/null
fastest=$(python -c 'from flexnet.ops._internal.backends import cpu_backends; print(cpu_backends()[0].name)')
cmake --build "$build" --parallel "$(nproc)" --target survey cpu_baseline "cpu_$fastest" >"$build/log" ||
  { cat "$build/log"; exit 1; }
FLEXNET_KERNELS=$build/kernels python -m pytest -q tests/ops -k "not simulator" \
  --ignore tests/ops/test_torch_integration.py --ignore tests/ops/test_compiling.py

mingw=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)")
flags=(-std=c++17 -O1 -Iops -ffp-contract=off -mavx2 -mfma -Wno-psabi -pthread tests/platforms/checksums.cpp ops/*/*cpu.cpp)
clang++ --target=x86_64-w64-mingw32 -fuse-ld=lld -static -L"$mingw" -isystem "$mingw/include/c++" \
  -isystem "$mingw/include/c++/x86_64-w64-mingw32" "${flags[@]}" -o "$build/windows.exe"
echo "The kernels compile and link for Windows."
if command -v wine >/dev/null; then
  clang++ "${flags[@]}" -o "$build/linux"
  WINEDEBUG=-all WINEPREFIX=$build/wine wine "$build/windows.exe" | diff --strip-trailing-cr <("$build/linux") -
  echo "Under Wine, they agree with Linux bit for bit."
fi
