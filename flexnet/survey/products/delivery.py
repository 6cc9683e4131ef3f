"""From classified files to a client's delivery."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._files import PathLike, scratch_folder, sha256, user_path
from ..._process import thread_limit
from ..._terminal import progress_bar
from ..._version import __version__
from ...batch import ledger
from ...batch.overlap import overlapped, workers_for
from ...batch.worklist import files_of
from ...errors import InputError, suggestion
from ...formats.clouds.reading import clouds_among
from ...formats.sidecars import sidecar_contents
from ...formats.table import by_suffix
from ..manifest import Shortfall, shortfall_in, unread_among
from ..places import check_one_crs
from .control import read_control
from .grid import TileCache
from .legend import Legend
from .origins import Origin
from .settings import PRODUCTS, ProductSettings
from .verdict import FileProblems, announce

_MOST_MAPS, _CACHE_SHARE = 12, 0.15
_WRITER_BYTES = 250e6
# The settings that make an output out of date.
_FOR_EVERY_PRODUCT = "resolution", "crs", "units", "up_axis", "columns"
_FOR_THE_REPORT = (
    "title",
    "max_rmse",
    "max_rmse_vegetated",
    "control_accuracy",
    "max_line_rms",
    "min_density",
)

log = logging.getLogger(__name__)


@dataclass
class Delivered:
    """What `make_products` did."""

    written: list[Path] = field(default_factory=list)
    finished_before: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{len(self.written)} written, {len(self.finished_before)} finished before"


class Delivery:
    """Of the classified files in `source`: the products in a `folder`, a report `page`, or both."""

    def __init__(
        self,
        source: Path,
        folder: Path | None,
        settings: ProductSettings,
        overwrite: bool,
        page: Path | None = None,
    ) -> None:
        self.source, self.folder = source, folder
        self.settings, self.overwrite = settings, overwrite
        self.control = read_control(settings.control) if settings.control else None
        self.boundary, self.water = None, None
        if settings.boundary:
            from .boundary import read_boundary

            self.boundary = read_boundary(settings.boundary)
        if settings.water:
            from .given_water import read_water

            self.water = read_water(settings.water)
        # Each output, with the name that it has in a delivery. A report that is there is kept true.
        self.targets = {
            folder / name: name
            for product, names in PRODUCTS.items()
            for name in names
            if folder
            and (product in settings.products or (product == "report" and (folder / name).exists()))
        } | ({page: "qa.html"} if page else {})
        for parent in {target.parent for target in self.targets}:
            if any(each.is_file() for each in (parent, *parent.parents)):
                raise InputError(
                    f"{parent} is a file, but the products need a folder. Pick another."
                )

    @property
    def is_report_alone(self) -> bool:
        return set(self.targets.values()) <= set(PRODUCTS["report"])

    def claimed(self) -> AbstractContextManager[None]:
        """Keeps other jobs out of its folder."""
        return (
            ledger.claimed(self.folder, "delivering") if self.folder else contextlib.nullcontext()
        )

    def _record(self, target: Path, digest: str) -> ledger.Record:
        return ledger.Record(ledger.Job(self.source, target), digest)

    def check_replaceable(self, digest: str = "") -> None:
        for target in self.targets if not self.overwrite else ():
            self._record(target, digest).check_replaceable()

    def _made_from(self, name: str, digest: str, problems: FileProblems | None = None) -> str:
        """Changes with all that the output of this name depends on."""
        settings, control = self.settings, self.control
        shared = [__version__, digest, self.boundary and self.boundary.digest]
        shared += [getattr(settings, key) for key in _FOR_EVERY_PRODUCT]
        shared += [self.water.digest] if self.water else []
        points = control and [control.ids, control.xyz.tolist(), control.is_overgrown.tolist()]
        report = [points, problems, *(getattr(settings, key) for key in _FOR_THE_REPORT)]
        own = {".gpkg": settings.contours, ".tif": None}.get(Path(name).suffix, report)
        return ledger.short_hash([shared, own])

    def _strangers(self, digest: str) -> list[str]:
        """The products in the folder that this job leaves, and that are not of these points."""
        names = [name for each in PRODUCTS.values() for name in each]
        others = [self.folder / name for name in names if self.folder]
        return [
            path.name
            for path in others
            if path not in self.targets
            and self._record(path, digest).state(self._made_from(path.name, digest))
            not in ("new", "done")
        ]

    def make(self, paths: Sequence[Path], shortfall: Shortfall) -> Delivered:
        """Of the classified files at `paths`. The report tells of the `shortfall`."""
        hashes = {path: sha256(path) for path in paths}
        digest = ledger.short_hash([[p.name, hashes[p], sidecar_contents(p)] for p in paths])
        self.check_replaceable(digest)
        first_of = {hashes[path]: path for path in reversed(paths)}
        twins = [(first_of[hashes[p]].name, p.name) for p in paths if first_of[hashes[p]] != p]
        left_out = list(shortfall.left_out.values())
        problems = FileProblems(shortfall.missing, left_out, twins, self._strangers(digest))
        done, due = Delivered(), {}
        for target, name in self.targets.items():
            record = self._record(target, digest)
            made_from = self._made_from(name, digest, problems)
            if not self.overwrite and record.state(made_from) == "done":
                done.finished_before.append(target)
                if name == "qa.json":  # a rerun must not sound like an all-clear
                    announce(json.loads(target.read_bytes()))
            else:
                due[target] = record.writing(made_from)
        folder = next(iter(self.targets)).parent
        ledger.tidy(folder)
        work = folder / ledger.FOLDER / f"products_{self._made_from('qa.json', digest)}"
        if due:
            with scratch_folder(folder / "products") as scratch:
                write = self._writer(paths, problems, work, scratch)
                self._write_all(write, due)
                done.written += due
        for stale in work.parent.glob("products_*"):
            shutil.rmtree(stale, ignore_errors=True)
        return done

    def _write_all(
        self, write: Callable[[str, Path], None], due: Mapping[Path, AbstractContextManager[Any]]
    ) -> None:
        """The rasters and features side by side, and then the report, which describes them."""
        from .geotiff import small_block_cache

        reports = [target for target in due if self.targets[target] in PRODUCTS["report"]]
        for target in reports if not self.is_report_alone else ():
            target.unlink(missing_ok=True)  # an old one is never left beside new rasters

        def write_one(target: Path) -> None:
            with due[target]:
                write(self.targets[target], target)

        others = [target for target in due if target not in reports]
        workers = workers_for(thread_limit(), 0.5 * self.settings.memory_gb * 1e9, _WRITER_BYTES)
        # The features take longest, and are listed last.
        writes = overlapped(write_one, reversed(others), workers, ahead=len(others))
        bar = progress_bar("Products", len(due))
        with small_block_cache(), bar as advance, contextlib.closing(writes):
            for _ in itertools.chain(writes, map(write_one, reports)):
                advance()

    def _writer(
        self, paths: Sequence[Path], problems: FileProblems, work: Path, scratch: Path
    ) -> Callable[[str, Path], None]:
        """Measures the survey. The libraries for that load only now."""
        from . import measuring
        from .geotiff import check_extent
        from .outputs import Outputs
        from .report import Report
        from .site import Site

        settings, origins = self.settings, {path: Origin.of(path) for path in paths}
        known = [origin for origin in origins.values() if origin]
        meaning = Legend(known[0].classes if known else ())
        reader = measuring.Reader(settings, origins, self.source)
        is_one_place = not (self.is_report_alone and self.folder is None)
        survey = reader.survey(paths, not self.is_report_alone, scratch)
        groups = measuring.on_one_map(survey)
        if not (self.is_report_alone and known and groups):
            measuring.check_classified(survey, meaning, self.source)
        for tiles in [list(survey.tiles.values())] if is_one_place else survey.places:
            check_one_crs(
                {t.path: t.outline.crs for t in tiles if t.outline.crs and t.outline.points}
            )
        if len(groups) > 1 and not self.is_report_alone:
            raise InputError(
                f"{groups[0][0].path} and {groups[1][0].path} differ in their CRS or units, and "
                "one raster cannot hold both. Make the products of each by itself, or pass crs= "
                "for one that has none."
            )
        cache = TileCache(scratch, _CACHE_SHARE * settings.memory_gb * 1e9)
        sites = [
            Site(tiles, meaning, settings, self.control, self.boundary, self.water, cache)
            for tiles in groups[:_MOST_MAPS]
        ]
        measuring.measure(survey, sites, measuring.Progress(work), settings.memory_gb)
        for site in sites:
            site.finish()
            if not all(name.endswith(".tif") for name in self.targets.values()):
                site.take_trees(reader.crowns_in(site.tiles))
        if self.water and sites and not any(site.water.given for site in sites):
            self.water.report_absence()
        if self.boundary and not sites[0].covered.tiles:
            raise InputError(f"{self.boundary.path} holds none of the survey. Check its CRS.")
        if not (self.is_report_alone or sites[0].dtm.tiles):
            raise measuring.unclassified(self.source, "has too few ground points for a terrain")
        if any(name.endswith(".tif") for name in self.targets.values()):
            check_extent(sites[0].dtm, sites[0].frame)
        if (frame := sites[0].frame).crs is None and not self.is_report_alone:
            assumed = (
                " Metres are assumed. For feet, pass units=ft." if frame.system.is_assumed else ""
            )
            log.warning(f"The survey has no CRS, and so the products have none.{assumed}")
        base = Path(os.path.commonpath([path.absolute().parent for path in paths]))
        names = {
            tile: path.absolute().relative_to(base).as_posix()
            for path, tile in survey.tiles.items()
        }
        title = settings.title or (paths[0].stem if len(paths) == 1 else base.resolve().name)
        report = Report(title, sites, names, known, problems, settings)
        return Outputs(report, settings, scratch).write


def _files_in(source: str, settings: ProductSettings) -> tuple[list[Path], Shortfall]:
    """The classified files of a file, a folder or a pattern, and what they lack."""
    named = settings.control, settings.boundary, settings.water
    given = {user_path(path).resolve() for path in named if path}
    found = [path for path in files_of(source) if path.resolve() not in given]
    clouds = [path for path in found if path.suffix.lower() in by_suffix("cloud")]
    paths, root, shortfall = clouds_among(clouds, settings.columns), user_path(source), Shortfall()
    if not root.is_file():
        folders = {
            folder for path in found for folder in path.parents if folder not in root.parents
        }
        folders |= set() if root.is_dir() else set(root.parents)
        shortfall = shortfall_in(folders, "*" if root.is_dir() else str(root))
        shortfall.missing += unread_among(source, set(found) - set(paths), paths)
    if not (paths := [path for path in paths if path not in shortfall.left_out]):
        raise InputError(
            f"{source} has no point clouds. Their names end in {', '.join(by_suffix('cloud'))}."
        )
    return paths, shortfall


def make_products(
    input: PathLike, output: PathLike, overwrite: bool = False, **settings: Any
) -> Delivered:
    """Terrain, surface and canopy rasters, features and a report, from classified point clouds.

    Args:
        input: a file, a folder or a pattern. Its files are one survey, with ASPRS's class codes.
        output: the folder for the products. Those that are finished are not made again.
        overwrite: replace files there that this same job did not make.
        settings: those of `DeliverySettings` and `ProductSettings`.
    """
    known = [each.name for each in dataclasses.fields(ProductSettings)]
    if unknown := sorted(settings.keys() - known):
        raise InputError(f"{unknown[0]} is not a setting. {suggestion(unknown[0], known)}")
    chosen = ProductSettings(**settings)
    paths, shortfall = _files_in(str(input), chosen)
    delivery = Delivery(user_path(input), user_path(output), chosen, overwrite)
    with delivery.claimed():
        return delivery.make(paths, shortfall)
