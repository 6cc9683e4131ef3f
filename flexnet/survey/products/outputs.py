"""Writes each file of a delivery, from the finished sites."""

import functools
import logging
from pathlib import Path
from typing import Any

from ..._files import atomic, write_json, write_text
from ...errors import InputError
from .geotiff import write_geotiff
from .report import Report
from .settings import ProductSettings

log = logging.getLogger(__name__)


class Outputs:
    def __init__(self, report: Report, settings: ProductSettings, scratch: Path) -> None:
        self.report, self.site, self.settings, self.scratch = (
            report,
            report.sites[0],
            settings,
            scratch,
        )

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        facts = self.report.facts()
        log.info(
            "\n  ".join(
                [
                    f"{facts['verdict']}.",
                    *facts["findings"],
                    *(n for n in facts["notes"] if "check points" in n),
                ]
            )
        )
        return facts

    def _write_with_gdal(self, name: str, path: Path) -> None:
        site = self.site
        if name.endswith(".tif"):
            values_of = functools.partial(site.raster, name.removesuffix(".tif"))
            write_geotiff(path, values_of, site.dtm, site.frame, self.scratch)
            return
        from .geopackage import write_features

        write_features(path, site, site.frame.contour_interval(self.settings), self.scratch)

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
