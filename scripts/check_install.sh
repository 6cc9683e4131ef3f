#!/usr/bin/env bash
# Installs flexnet as a user would, into a new environment, and runs it from outside the checkout.
# SOURCES may be any of: checkout wheel sdist git. OTHER_TORCH lists further versions for the wheel,
# and OTHER_PYTHON further interpreters, which get the newest torch that they have.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export FLEXNET_CACHE=$work/cache FLEXNET_CUDA=${FLEXNET_CUDA:-OFF} PIP_DISABLE_PIP_VERSION_CHECK=1

# With ccache, a build finds an earlier one's objects if its sources lie at the same relative paths.
mkdir tmp
export TMPDIR=$work/tmp CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build/wheel
# Only the modules that are imported get compiled to bytecode, at their first use.
unset PYTHONDONTWRITEBYTECODE
install() { pip install -q --no-compile "$@"; }

python -m venv env
export PATH=$work/env/bin:$PATH
install "torch==${TORCH:-2.13.0}" build pytest
mkdir checkout
git -C "$repository" ls-files -z | tar -C "$repository" --null -T - -c | tar -x -C checkout
git -C checkout init -q && git -C checkout add -f . # so that uncommitted changes are checked too
git -C checkout -c user.name=check -c user.email=check@localhost -c commit.gpgsign=false commit -qm Check
# A wheel from the sdist, for every Python, as cibuildwheel makes it.
python -m build -Cwheel.py-api=cp311 --outdir dist checkout >build.log || { cat build.log; exit 1; }
short=(trainer.max_epochs=1 data.steps_per_epoch=3)

run_every_command() {
  local source=$1 task run
  for task in segmentation:streets-1/test enhancement:toned-1/test/input; do
    run=$source/${task%:*}
    flexnet-train task="${task%:*}" "${short[@]}" output_dir="$run"
    flexnet-eval ckpt="$run/checkpoints/best.ckpt" output_dir="$run/eval"
    flexnet-predict ckpt="$run/checkpoints/best.ckpt" input="cache/${task#*:}" output="$run/out"
  done
  flexnet-predict ckpt=airborne input=cache/streets-1/test output="$source/ready" report="$source/qa.html"
  flexnet-products input="$(find "$source/ready" -name '*.ply' | head -1)" output="$source/delivery"
}

for source in ${SOURCES:-wheel git}; do
  echo "== From the $source"
  case $source in
    wheel) requirement=$(echo dist/*-abi3-*.whl) ;;
    sdist) requirement=$(echo dist/*.tar.gz) ;;
    git) requirement=git+file://$work/checkout ;;
    checkout) requirement=./checkout ;;
  esac
  pip uninstall -qy flexnet 2>/dev/null
  install "$requirement"
  if [ -d cache ]; then # the code is the same, but files may be missing
    flexnet-info
    flexnet-predict ckpt=airborne input=cache/streets-1/test output="$source/ready" report="$source/qa.html"
  else
    run_every_command "$source"
  fi
done

for other in ${OTHER_PYTHON:-}; do (
  echo "== The wheel under $("$other" --version)"
  rm -rf other && "$other" -m venv other/env && PATH=$work/other/env/bin:$PATH
  install dist/*-abi3-*.whl
  flexnet-info
  run_every_command other
  flexnet-train --multirun seed=0,1 "${short[@]}" data.num_workers=1 output_dir=other/sweep
  flexnet-export ckpt=other/enhancement output=other/look.onnx
) done

echo "== The scripts of a checkout, on the installed kernels"
(cd checkout && python train.py "${short[@]}" && python eval.py ckpt="$(echo outputs/*/checkpoints/best.ckpt)")

rm -r checkout/flexnet # so that the tests import the wheel
for version in ${OTHER_TORCH:-}; do
  echo "== The same wheel under torch $version"
  install --force-reinstall --no-deps dist/*.whl
  install "torch==$version"
  (cd checkout && python -m pytest -q tests/ops -k "not simulator")
done
