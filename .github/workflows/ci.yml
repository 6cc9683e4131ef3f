name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, targets: lint test}
          - {runner: ubuntu-24.04, targets: sanitize rehearse-gpu}
          - {runner: ubuntu-24.04, targets: check-install}
          - {runner: ubuntu-24.04-arm, targets: test}
    runs-on: ${{ matrix.runner }}
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y ffmpeg libegl1 libgl1 libusb-1.0-0 # the last three for Open3D
      - run: make ${{ matrix.targets }}

  cuda:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - run: apt-get update && apt-get install -y git python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: make check-cuda
