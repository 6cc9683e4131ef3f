"""flexnet-predict."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .._building import check_settings
from .._files import refuse_overwrite, sha256
from .._terminal import progress_bar
from ..data.cloud_files.finding import clouds_among
from ..data.cloud_files.reading import FORMATS
from ..data.image_files.files import WRITERS
from ..errors import InputError
from ..tasks.checkpoint import Checkpoint, load_checkpoint
from ..tasks.enhancing import PhotoEnhancer
from ..tasks.labelling import ScanLabeller
from . import processes
from .failures import describe, log
from .jobs import Job, Ledger, list_jobs
from .settings import Config

_SETTINGS = {
    "segmentation": ("tile_points", "overlap", "memory_gb", "votes", "confidence", "category"),
    "enhancement": ("strength", "quality"),
}


def _settings(checkpoint: Checkpoint, config: Config) -> dict[str, Any]:
    return {key: config[key] for key in _SETTINGS[checkpoint.task] if key in config}


def inference_for(checkpoint: Checkpoint, config: Config) -> Any:
    kind: Any = ScanLabeller if checkpoint.task == "segmentation" else PhotoEnhancer
    check_settings("", kind, settings := _settings(checkpoint, config))
    return kind.from_checkpoint(checkpoint, processes.own_device(config["trainer"]), **settings)


def _outcomes(work: Callable[[Job], str], jobs: list[Job], workers: int) -> Iterator[str]:
    """With several workers, one photo is decoded while another is enhanced or encoded."""
    if workers == 1 or len(jobs) <= 1:
        yield from map(work, jobs)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _predict(config: Config) -> None:
    checkpoint = load_checkpoint(config["ckpt"], config["trust"])
    scans, output = checkpoint.task == "segmentation", Path(config["output"])
    kinds: Any = (FORMATS, clouds_among) if scans else (WRITERS, list)
    jobs, single = list_jobs(config["input"], output, *kinds)
    inference = inference_for(checkpoint, config)
    recipe = {"model": sha256(checkpoint.path), "precision": config["trainer"]["precision"]}
    ledger, failures = Ledger(recipe | _settings(checkpoint, config)), []
    if scans:
        processes.reuse_freed_memory()

    def work(job: Job) -> str:
        try:
            refuse_overwrite(job.source, job.target)
            state = "new" if config["overwrite"] else ledger.state(job)
            if state == "foreign":
                message = f"{job.target} already exists. Pass overwrite=true to replace it."
                if single:
                    raise InputError(message)
                log.warning(message)
            if state in ("done", "foreign"):
                return "skipped"
            with processes.autocast(config["trainer"]):
                (inference.label_file if scans else inference.enhance_file)(*job)
            ledger.record(job)
        except (InputError, OSError, MemoryError) as error:
            if single:
                raise
            cause = describe(error)
            failures.append(cause if job.source.name in cause else f"{job.source}: {cause}")
            return "failed"
        return "written"

    (rank, ranks), began, counts = processes.world(), time.perf_counter(), Counter[str]()
    workers = 1 if scans else config["workers"]
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"workers: expected a whole number of 1 or more, got {workers!r}.")
    with progress_bar("Files", len(jobs[rank::ranks])) as advance:
        for outcome in _outcomes(work, jobs[rank::ranks], workers):
            counts[outcome] += 1
            advance()
    tally = ", ".join(f"{counts[name]} {name}" for name in ("written", "skipped", "failed"))
    who = f"Rank {rank}: " if ranks > 1 else ""
    print(f"{who}{tally}, in {time.perf_counter() - began:.1f} s: {output}")
    if failures:
        raise InputError("\n  ".join(["These files failed:", *sorted(failures)]))


def run(config: Config) -> None:
    processes.on_every_rank(_predict, config, independent=True)
