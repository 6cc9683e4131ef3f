"""From classified files to a client's delivery."""

import dataclasses
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._files import PathLike, scratch_folder, sha256, user_path
from ..._terminal import track
from ..._version import __version__
from ...batch import ledger
from ...batch.worklist import files_of
from ...errors import InputError, suggestion
from ...formats.clouds.reading import clouds_among
from ...formats.sidecars import sidecar_contents
from ...formats.table import by_suffix
from .control import read_control
from .grid import TileCache
from .legend import Legend
from .origins import Origin
from .settings import PRODUCTS, ProductSettings

_MOST_MAPS, _CACHE_SHARE = 12, 0.15

log = logging.getLogger(__name__)


@dataclass
class Delivered:
    """What `make_products` did."""

    written: list[Path] = field(default_factory=list)
    finished_before: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{len(self.written)} written, {len(self.finished_before)} finished before"


class Delivery:
    """`source` is the file, folder or pattern of the classified files.

    `targets` gives each output the name that it has in a delivery, such as "dtm.tif".
    """

    def __init__(
        self, source: Path, targets: dict[Path, str], settings: ProductSettings, overwrite: bool
    ) -> None:
        self.source, self.targets, self.settings, self.overwrite = (
            source,
            targets,
            settings,
            overwrite,
        )
        self.control = read_control(settings.control) if settings.control else None
        self.is_report_alone = set(targets.values()) <= set(PRODUCTS["report"])
        for folder in {target.parent for target in targets}:
            if any(each.is_file() for each in (folder, *folder.parents)):
                raise InputError(
                    f"{folder} is a file, but the products need a folder. Pick another."
                )

    def check_replaceable(self, digest: str | None = None) -> None:
        for target in self.targets if not self.overwrite else ():
            ledger.Record(ledger.Job(self.source, target), digest or "").check_replaceable()

    def _made_from(self, name: str, digest: str, problems: Sequence[str]) -> str:
        """Changes with all that the output of this name depends on."""
        settings = self.settings
        shared = [
            __version__,
            digest,
            settings.resolution,
            settings.units,
            settings.up_axis,
            settings.columns,
        ]
        checks = self.control and [
            self.control.ids,
            self.control.xyz.tolist(),
            self.control.is_overgrown.tolist(),
        ]
        own = {".gpkg": settings.contours, ".tif": None}.get(Path(name).suffix, [checks, problems])
        return ledger.short_hash([shared, own])

    def make(self, paths: Sequence[Path], problems: Sequence[str] = ()) -> Delivered:
        """Of the classified files at `paths`. The report names the `problems` with any others."""
        digest = ledger.short_hash([[p.name, sha256(p), sidecar_contents(p)] for p in paths])
        self.check_replaceable(digest)
        done, due = Delivered(), {}
        for target, name in self.targets.items():
            record, made_from = (
                ledger.Record(ledger.Job(self.source, target), digest),
                self._made_from(name, digest, problems),
            )
            if not self.overwrite and record.state(made_from) == "done":
                done.finished_before.append(target)
            else:
                due[target] = record.writing(made_from)
        folder = next(iter(self.targets)).parent
        ledger.tidy(folder)
        work = folder / ledger.FOLDER / f"products_{self._made_from('qa.json', digest, ())}"
        if due:
            with scratch_folder(folder / "products") as scratch:
                write = self._writer(paths, problems, work, scratch)
                for target in track(list(due), "Products"):
                    with due[target]:
                        write(self.targets[target], target)
                    done.written.append(target)
        for stale in work.parent.glob("products_*"):
            shutil.rmtree(stale, ignore_errors=True)
        return done

    def _writer(
        self, paths: Sequence[Path], problems: Sequence[str], work: Path, scratch: Path
    ) -> Callable[[str, Path], None]:
        """Measures the survey. The libraries for that load only now."""
        from . import measuring
        from .outputs import Outputs
        from .report import Report
        from .site import Site

        origins = {path: Origin.of(path) for path in paths}
        known = [origin for origin in origins.values() if origin]
        meaning = Legend(known[0].classes if known else ())
        reader = measuring.Reader(self.settings, origins, self.source)
        survey = reader.survey(paths, not self.is_report_alone, scratch)
        groups = measuring.on_one_map(survey)
        if not (self.is_report_alone and known and groups):
            measuring.check_classified(survey, meaning, self.source)
        if len(groups) > 1 and not self.is_report_alone:
            raise InputError(
                f"{groups[0][0].path} and {groups[1][0].path} differ in their CRS or units, and "
                "one raster cannot hold both. Make the products of each by itself."
            )
        cache = TileCache(scratch, _CACHE_SHARE * self.settings.memory_gb * 1e9)
        sites = [
            Site(tiles, meaning, self.settings, self.control, cache)
            for tiles in groups[:_MOST_MAPS]
        ]
        measuring.measure(survey, sites, measuring.Progress(work), self.settings.memory_gb)
        for site in sites:
            site.finish()
        if not (self.is_report_alone or sites[0].dtm.tiles):
            raise measuring.unclassified(self.source, "has too few ground points for a terrain")
        if (frame := sites[0].frame).crs is None and not self.is_report_alone:
            assumed = " Metres are assumed. For feet, pass units=ft." * frame.system.is_assumed
            log.warning(f"The survey has no CRS, and so the products have none.{assumed}")
        base = os.path.commonpath([path.absolute().parent for path in paths])
        names = {
            tile: path.absolute().relative_to(base).as_posix()
            for path, tile in survey.tiles.items()
        }
        return Outputs(Report(sites, names, known, meaning, problems), self.settings, scratch).write


def targets_in(folder: PathLike, settings: ProductSettings) -> dict[Path, str]:
    return {
        user_path(folder) / name: name
        for product in settings.products
        for name in PRODUCTS[product]
    }


def make_products(
    input: PathLike, output: PathLike, overwrite: bool = False, **settings: Any
) -> Delivered:
    """Terrain, surface and canopy rasters, features and a report, from classified point clouds.

    Args:
        input: a file, a folder or a pattern. Its files are one survey, with ASPRS's class codes.
        output: the folder for the products. Those that are finished are not made again.
        overwrite: replace files there that this same job did not make.
        settings: those of `ProductSettings`.
    """
    known = [each.name for each in dataclasses.fields(ProductSettings)]
    for name in settings.keys() - known:
        raise InputError(f"{name} is not a setting. {suggestion(name, known)}")
    chosen = ProductSettings(**settings)
    control = user_path(chosen.control).resolve() if chosen.control else None
    found = [
        p
        for p in files_of(str(input))
        if p.suffix.lower() in by_suffix("cloud") and p.resolve() != control
    ]
    if not (paths := clouds_among(found, chosen.columns)):
        raise InputError(
            f"{input} has no point clouds. Their names end in {', '.join(by_suffix('cloud'))}."
        )
    return Delivery(user_path(input), targets_in(output, chosen), chosen, overwrite).make(paths)
