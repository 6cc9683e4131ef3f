#!/usr/bin/env bash
# Runs check_gpu.sh's stages without a GPU, in a Python that has only the usual tools of deep learning.
set -euo pipefail
cd "$(dirname "$0")/.."
bare=$PWD/build/bare
rm -rf "$bare" build/gpu-wheels && python -m venv --without-pip "$bare"
libraries='import sysconfig; print(sysconfig.get_path("purelib"))'
from=$(python -c "$libraries") to=$("$bare/bin/python" -c "$libraries")
unusual='flexnet|hydra|omegaconf|antlr4|laspy|lazrs|pyproj[-.]|pyproj$|imagecodecs|webencodings|platformdirs'
unusual+='|shapely|rasterio|pyogrio|nanobind_backend|pooch|wandb|pye57|pillow_heif|rawpy|plyfile'
find "$from" -mindepth 1 -maxdepth 1 -printf '%f\n' | grep -Eiv "$unusual" |
  while read -r name; do ln -s "$from/$name" "$to"; done

rehearse() { PYTHON=$bare/bin/python OUT=build/rehearsal scripts/check_gpu.sh --rehearse "$@"; }
rehearse
if [ -z "${FLEXNET_TEST_DATA:-}" ]; then
  echo "FLEXNET_TEST_DATA is not set, so the stages on real data are left out." && exit
fi
scripts/check_gpu.sh --pack "$(python -c 'import sys; print(*sys.version_info[:2], sep=".")')"
rehearse seeds ready jobs_speed
rm -r build/gpu-wheels # which are for this Python, and perhaps not for a GPU's
