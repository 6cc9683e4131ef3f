#!/usr/bin/env bash
# Checks flexnet on a GPU, offline. Each of these runs has time limits that add up to 10 minutes.
#   check_gpu.sh          the kernels and both models. A bare checkout is enough
#   check_gpu.sh scores   train.py and eval.py on real data, beside the CPU
#   check_gpu.sh speed    the ready models and whole jobs, beside two cores of the CPU
# The last two need what this puts into build/gpu-wheels, on a machine with a network:
#   check_gpu.sh --pack [PYTHON_VERSION]
# Stages can be named too. With --rehearse first, they run on the simulator and the CPU.
# Each stage's log and a summary go to $OUT, or else to outputs/gpu.
set -uo pipefail
cd "$(dirname "$0")/.."
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
wheels=build/gpu-wheels out=${OUT:-outputs/gpu} device=cuda

if [ "${1:-}" = --pack ]; then
  exec "$python" scripts/gpu_wheels.py pack "$wheels" "${2:-3.12}"
elif [ "${1:-}" = --rehearse ]; then
  device=cpu && shift
fi
build=$PWD/build/check-$device
mkdir -p "$out" && : >"$out/summary.txt"
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} FLEXNET_CACHE=$build/cache
export FLEXNET_KERNELS=$build/kernels CUBLAS_WORKSPACE_CONFIG=:4096:8 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
export python build device wheels

build() {
  local options=(-DFLEXNET_CUDA=ON) targets=()
  if [ "$device" = cpu ]; then
    options=(-DFLEXNET_CUDA=OFF -DFLEXNET_SIMULATOR=ON) targets=(--target cpu_baseline simulator)
  else
    nvidia-smi && "$python" -c "import torch; assert torch.cuda.is_available(), 'no GPU'" || return
  fi
  cmake -S . -B "$build" -G Ninja -DPython_EXECUTABLE="$python" "${options[@]}" \
    -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$FLEXNET_KERNELS" &&
    cmake --build "$build" "${targets[@]}" &&
    "$python" -c "
from flexnet.ops.selfcheck import check_backends
print(*(states := check_backends()), sep='\n')
assert not any(each.is_wrong or each.state.startswith('cannot') for each in states)"
}

ops() {
  local backend=cuda chosen=cuda
  [ "$device" = cpu ] && backend=simulator chosen="simulator and (pooling or layers or grids)"
  # The triangles have no CUDA kernel, and their tests need shapely, which a GPU's machine may lack.
  FLEXNET_TEST_BACKENDS=$backend "$python" -m pytest -q --tb=short tests/ops -k "$chosen" \
    --ignore=tests/ops/test_triangles.py
}

sanitizer() {
  if [ "$device" = cpu ]; then # the simulator's own guards, on kernels with planted faults
    "$python" -m pytest -q --tb=short tests/ops/test_simulator.py
    return
  fi
  local tool jobs=() status=0
  for tool in memcheck racecheck synccheck; do
    # Without torch's allocator, each tensor has bounds of its own. The self-check and one
    # training step launch every family of kernels, and are small enough for racecheck.
    # In a subshell: of a bare pipeline that has already ended, `wait` reports only sed.
    (PYTORCH_NO_CUDA_MEMORY_CACHING=1 FLEXNET_TEST_BACKENDS=cuda compute-sanitizer --tool "$tool" \
      --error-exitcode 1 --kernel-name kns=flexnet "$python" -m pytest -q --tb=short \
      tests/ops/test_smoke.py 2>&1 | sed -u "s/^/$tool: /") &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

training() { "$python" -m benchmarks.training "$device" "$([ "$device" = cpu ] && echo 30 || echo 200)"; }

benchmarks() { "$python" -m benchmarks.gpu "$device"; }

job() {
  "$python" scripts/gpu_wheels.py unpack "$wheels" "$build/libraries" &&
    PYTHONPATH=$PYTHONPATH:$build/libraries FLEXNET_TEST_DATA=$PWD/$wheels/data \
      "$python" -m benchmarks.gpu_jobs "$1" "$device"
}
seeds() { job seeds; }
ready() { job ready; }
jobs_speed() { job speed; }

export -f build ops sanitizer training benchmarks job seeds ready jobs_speed
declare -A seconds=([build]=180 [ops]=120 [sanitizer]=90 [training]=80 [benchmarks]=110)
seconds+=([seeds]=400 [ready]=80 [jobs_speed]=320)
case $* in
  "") set -- build ops sanitizer training benchmarks ;;
  scores) set -- build seeds ;;
  speed) set -- build ready jobs_speed ;;
esac
failures=0
for stage; do
  began=$SECONDS limit=${seconds[$stage]:?is not a stage}
  [ "$device" = cpu ] && limit=$((4 * limit))
  PYTHONUNBUFFERED=1 timeout -k 3 "$limit" bash -o pipefail -c "$stage" >"$out/$stage.log" 2>&1
  case $? in
    0) result=passed ;;
    124 | 137) result="RAN OUT OF TIME" ;;
    *) result=FAILED ;;
  esac
  [ "$result" = passed ] || failures=$((failures + 1))
  tail -n 12 "$out/$stage.log"
  echo "== $stage ($device): $result, in $((SECONDS - began)) s" | tee -a "$out/summary.txt"
done
exit $((failures > 0))
