"""Writes each file of a delivery, from the finished sites."""

import functools
import shutil
from pathlib import Path
from typing import Any

from ..._files import atomic, write_json, write_text
from ...errors import InputError
from .gdal_paths import safe_folder
from .geotiff import write_geotiff
from .report import Report
from .settings import ProductSettings
from .verdict import announce

# What GDAL and SQLite keep beside a file: statistics, overviews and journals of the one before.
_COMPANIONS = ".aux.xml", ".ovr", ".msk", "-wal", "-shm"


class Outputs:
    def __init__(self, report: Report, settings: ProductSettings, scratch: Path) -> None:
        self.report = report
        self.site = report.sites[0]
        self.settings = settings
        self.scratch = scratch

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        facts = self.report.facts()
        announce(facts)
        return facts

    def _write_with_gdal(self, name: str, path: Path) -> None:
        site = self.site
        (own := self.scratch / f"for_{name}").mkdir()
        with safe_folder(own) as scratch:
            made = scratch / name  # GDAL wants the suffix, which a partial file lacks
            if name.endswith(".tif"):
                values_of = functools.partial(site.raster, name.removesuffix(".tif"))
                write_geotiff(made, values_of, site.dtm, site.frame, scratch)
            else:
                from .geopackage import write_features

                write_features(made, site, site.frame.contour_interval(self.settings), scratch)
            shutil.move(made, path)
        shutil.rmtree(own)

    def write(self, name: str, target: Path) -> None:
        """The file that has this `name` in a delivery."""
        if name == "qa.json":
            write_json(target, self.facts)
        elif name == "qa.html":
            write_text(target, self.report.page(self.facts))
        else:
            with atomic(target) as partial:
                try:
                    self._write_with_gdal(name, partial)
                except Exception as error:
                    if type(error).__module__.partition(".")[0] not in ("rasterio", "pyogrio"):
                        raise
                    raise InputError(
                        f"{target} could not be written: {error}. Check that the disk has room."
                    ) from error
                for ending in _COMPANIONS:
                    target.with_name(target.name + ending).unlink(missing_ok=True)
