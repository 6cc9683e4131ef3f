#!/usr/bin/env bash
# Opens flexnet-view's Open3D window on a virtual screen, and checks what it shows.
# Needs Xvfb and Mesa: the Debian packages xvfb, libgl1, libgl1-mesa-dri and libegl1.
set -euo pipefail
cd "$(dirname "$0")/.."
python -c "import open3d" 2>/dev/null ||
  python -m pip --disable-pip-version-check --quiet install "open3d-cpu>=0.20"
xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24" python scripts/check_viewer.py
