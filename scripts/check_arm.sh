#!/usr/bin/env bash
# Builds the CPU kernels for Arm, runs them under QEMU, and compares with this machine's results.
# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build/arm

flags=(-std=c++17 -O2 -Iops -ffp-contract=off -Wno-psabi -static tests/platforms/checksums.cpp ops/*/*cpu.cpp)
aarch64-linux-gnu-g++ "${flags[@]}" -o build/arm/arm &
c++ "${flags[@]}" -o build/arm/host
wait $!
build/arm/host >build/arm/host.txt
qemu-aarch64 build/arm/arm | diff build/arm/host.txt -
echo "Arm agrees bit for bit on $(wc -l <build/arm/host.txt) results."
