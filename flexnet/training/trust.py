"""Which code a stored run may name without the user's consent."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..store.instantiate import targets_in
from ..store.names import STORED_NAMES
from ..store.run_folder import Config

# torch's own optimisers, schedulers and losses, which only compute.
_HARMLESS = re.compile(r"torch\.(optim\.(lr_scheduler\.)?[A-Z]\w+|nn\.[A-Z]\w*Loss)")


def _code_in(config: Config) -> Iterator[str]:
    plugins = config.get("plugins") or ()
    yield from map(str, [plugins] if isinstance(plugins, str) else plugins)
    yield from targets_in(config)


def check_resumed(folder: Path, resumed: Config, given: Config) -> None:
    """Raises if the `resumed` config would run code that the command's own does not name.

    Only the command's `trust` counts: whoever wrote the run could have set its own.
    """
    known = {*STORED_NAMES, *_code_in(given)}
    foreign = [
        name for name in _code_in(resumed) if not (name in known or _HARMLESS.fullmatch(name))
    ]
    if foreign and not given.get("trust"):
        raise InputError(
            f"{folder} asks to run {foreign[0]}, which is not part of flexnet. If you trust the "
            "run and that code, pass trust=true."
        )
