"""flexnet-export."""

from pathlib import Path

from ..errors import InputError
from ..tasks import export_onnx, load_checkpoint
from .failures import log
from .settings import Config


def run(config: Config) -> None:
    output = Path(config["output"])
    if output.suffix.lower() != ".onnx":
        raise InputError(f"output: expected a name that ends in .onnx, got {output}.")
    export_onnx(load_checkpoint(config["ckpt"], config["trust"]), output)
    log.info(f"Wrote {output}")
