#!/usr/bin/env bash
# Runs check_gpu.sh's stages without a GPU, in a Python that has only torch and the packed wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/check_gpu.sh --pack "$(python -c 'import sys; print(*sys.version_info[:2], sep=".")')"

bare=$PWD/build/bare
rm -rf "$bare" && python -m venv --without-pip "$bare"
libraries='import sysconfig; print(sysconfig.get_path("purelib"))'
from=$(python -c "$libraries") to=$("$bare/bin/python" -c "$libraries")
for name in torch torchgen functorch sympy mpmath networkx jinja2 markupsafe filelock fsspec \
  typing_extensions.py nvidia triton; do
  for path in "$from/$name" "$from/$name"-*.dist-info; do
    [ ! -e "$path" ] || ln -s "$path" "$to"
  done
done
PATH=/usr/bin:/bin PYTHON=$bare/bin/python OUT=build/rehearsal scripts/check_gpu.sh --rehearse
rm -r build/gpu-wheels # which are for this Python, and perhaps not for a GPU's
