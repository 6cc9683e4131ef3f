"""Tells Hydra where the YAML files are, and reads them as editors save them."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .._files import decoded
from ..errors import InputError
from .class_names import with_names_quoted

_SCHEME = "yaml-folder"
# Among the comments, blank lines and document marker that come before the first key.
_PACKAGE = re.compile(r"(?:\s*(?:#.*|---.*)\n)*?\s*#\s*@package[ \t]+(\S+)")


def read_yaml(path: Path) -> tuple[str, Any]:
    text = decoded(path.read_bytes())[0]
    try:
        config = OmegaConf.create(with_names_quoted(text))
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if "\ufffd" in str(config):  # harmless in a comment, but a name would be misspelt
        raise InputError(f"{path} has a name or value that is not UTF-8. Save it as UTF-8.")
    return text, config


class YamlFolder(ConfigSource):
    """Hydra's own source reads plain UTF-8 only, and misses a header behind a byte order mark."""

    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def _file(self, config_path: str) -> Path:
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")

    def load_config(self, config_path: str) -> ConfigResult:
        text, config = read_yaml(self._file(config_path))
        package = _PACKAGE.match(text)
        return ConfigResult(
            self.provider, self.full_path(), config, {"package": package and package[1]}
        )  # type: ignore[dict-item]

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        paths = [p for p in Path(self.path, config_path).iterdir() if p.name != "__pycache__"]
        groups = {p.name for p in paths if p.is_dir() and results_filter != ObjectType.CONFIG}
        configs = {
            p.stem for p in paths if p.suffix == ".yaml" and results_filter != ObjectType.GROUP
        }
        return sorted(groups | configs)


class OurFolders(SearchPathPlugin):
    """Has `YamlFolder` read a command's own folder, and then the user's."""

    folders: ClassVar[list[Path] | None] = None  # None outside flexnet's commands

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folders is None:
            return
        for element in search_path.get_path():
            if element.provider == "main" and "://" not in element.path:
                element.path = f"{_SCHEME}://{element.path}"
        for folder in self.folders:
            search_path.append("command-line", f"{_SCHEME}://{folder}")


def register() -> None:
    for plugin in (YamlFolder, OurFolders):
        Plugins.instance().register(plugin)
