import fcntl
import gc
import logging
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch

gc.set_threshold(50_000)  # by default, it spends 6% of the time on torch's many objects

# xdist hands out the files in order. With these first, the two workers end together.
SLOWEST_FILES = ["test_docs", "test_distributed", "test_runs", "test_compiling", "test_experiments"]
SLOWEST_FILES += ["test_enhancing", "test_looks_and_light", "test_gpu_path", "test_stored_runs"]
SLOWEST_FILES += ["test_schedulers_and_presets", "test_dashboards"]


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and is deselected without one")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run tests that need 20 GB of memory")
    parser.addoption("--no-skips", action="store_true", help="turn every skip into a failure")
    parser.addoption(
        "--every-kernel",
        action="store_true",
        help="fail unless the simulator ran every CUDA kernel",
    )


def pytest_collection_modifyitems(config, items):
    wanted = {"slow": config.option.slow, "every_kernel": config.option.every_kernel}
    wanted["gpu"] = torch.cuda.is_available()
    left_out = [i for i in items if any(i.get_closest_marker(m) for m in wanted if not wanted[m])]
    config.hook.pytest_deselected(items=left_out)
    kept = [item for item in items if item not in left_out]
    items[:] = sorted(kept, key=_place)


def _place(item):
    is_last = item.get_closest_marker("every_kernel") is not None
    return is_last, [*SLOWEST_FILES, item.path.stem].index(item.path.stem)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.option.no_skips:
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True, scope="session")
def own_home(tmp_path_factory):
    """Keeps the tests out of the user's cache, and away from their W&B account."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("FLEXNET_CACHE", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("COLUMNS", "160")
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(int(os.environ.get("FLEXNET_TEST_SEED", 0)))


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background jobs ignore Ctrl-C, and so does Lightning after the first one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FLEXNET_TEST_DATA"):
        pytest.skip("FLEXNET_TEST_DATA is not set")
    return Path(os.environ["FLEXNET_TEST_DATA"])


@pytest.fixture(scope="session")
def pdal():
    """Runs PDAL, and returns what it printed."""
    if (program := shutil.which("pdal")) is None:
        pytest.skip("PDAL is not installed")
    own = {"PROJ_DATA": str(Path(program).parent.parent / "share/proj")}
    variables = os.environ | (own if Path(own["PROJ_DATA"]).is_dir() else {})

    def run(*arguments):
        ended = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, env=variables
        )
        assert ended.returncode == 0 and not ended.stderr, ended.stderr
        return ended.stdout

    return run


@pytest.fixture(scope="session")
def ffmpeg():
    """Runs FFmpeg, and returns its output. Strings are split at spaces, and paths are not."""
    if shutil.which("ffmpeg") is None:
        pytest.skip("FFmpeg is not installed")

    def run(*parts, **options):
        words = [w for part in parts for w in (part.split() if isinstance(part, str) else [part])]
        return subprocess.check_output(["ffmpeg", "-v", "error", "-y", *words], **options)

    return run


@pytest.fixture
def warnings_logged():
    messages, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("flexnet").addHandler(handler)
    yield messages
    logging.getLogger("flexnet").removeHandler(handler)


# The op tests run where there is only torch, so these import the rest of flexnet when asked for.
@pytest.fixture
def undrawn():
    """For tests that look at no picture. Drawing takes half of a short run."""
    from tests import commands

    with commands.drawing(False):
        yield


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Gives the folder of a name. The first of xdist's workers to ask fills it with `make`."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder_of(name, make):
        folder, done = root / name, root / f"{name}.done"
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def scans(shared):
    from tests import commands

    return shared("scans", commands.write_scans)


@pytest.fixture(scope="session")
def pairs(shared):
    from tests import commands

    return shared("pairs", commands.write_pairs)


def _train(folder, *arguments):
    from tests import commands

    with commands.drawing(True):
        commands.run("train", *arguments, "data.steps_per_epoch=60", f"output_dir={folder}")


@pytest.fixture(scope="session")
def scan_run(shared, scans):
    from tests.commands import SCANS

    return shared("scan_run", lambda folder: _train(folder, *SCANS, f"data.root={scans}"))


@pytest.fixture(scope="session")
def photo_run(shared, pairs):
    from tests.commands import PHOTOS

    return shared("photo_run", lambda folder: _train(folder, *PHOTOS, f"data.root={pairs}"))


@pytest.fixture(scope="session")
def shapes(shared):
    from tests.shapes import write_shapes

    return shared("shapes", write_shapes)


@pytest.fixture(scope="session")
def shape_run(shared, shapes):
    from tests.shapes import TRAINING

    return shared("shape_run", lambda folder: _train(folder, *TRAINING, f"data.root={shapes}"))


@pytest.fixture
def scan_model(scan_run):
    return scan_run / "checkpoints/best.ckpt"


@pytest.fixture
def photo_model(photo_run):
    return photo_run / "checkpoints/best.ckpt"


@pytest.fixture
def clip(ffmpeg, tmp_path):
    picture = "testsrc2=size=96x64:rate=30000/1001:duration=0.7,eq=saturation=0.4,gblur"

    def made(name, options=""):
        ffmpeg(f"-f lavfi -i {picture} -f lavfi -i sine=duration=0.7 {options}", tmp_path / name)
        return tmp_path / name

    return made
