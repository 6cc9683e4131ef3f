"""Weights & Biases."""

import contextlib
import logging
import netrc
import os
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytorch_lightning.utilities import rank_zero_only

from .._files import write_text
from .evaluation import Evaluation
from .loggers import Dashboard
from .pictures import confusion_picture

log = logging.getLogger(__name__)


def is_logged_in() -> bool:
    """Looks where `wandb login` writes. Asking the client could prompt, or wait for the network."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC") or str(Path.home() / ".netrc")).hosts
    return False


class WandbLogger(Dashboard):
    version = ""

    def __init__(
        self,
        folder: str,
        project: str = "flexnet",
        entity: str | None = None,
        name: str | None = None,
        offline: bool | None = None,
    ) -> None:
        super().__init__()
        self.folder, self.project, self.entity = Path(folder), project, entity
        self.run_name, self.offline = name or self.folder.absolute().name, offline
        self.run: Any = None

    @property
    def name(self) -> str:
        return self.project

    def _mode(self) -> Any:
        if self.offline or not is_logged_in():
            return "disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline"
        return "online" if self.offline is False else os.environ.get("WANDB_MODE", "online")

    def open(self, config: dict[str, Any]) -> None:
        if (mode := self._mode()) != "online":
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        record = self.folder / "wandb_id"
        if not record.exists():
            write_text(record, uuid.uuid4().hex[:8])
        settings: dict[str, Any] = {
            **{"project": self.project, "entity": self.entity, "name": self.run_name},
            **{"id": record.read_text().strip(), "dir": self.folder, "config": config},
            "settings": wandb.Settings(init_timeout=30, console="off", quiet=True),
        }
        try:
            self.run = wandb.init(
                mode=mode, resume="allow" if mode == "online" else None, **settings
            )
        except wandb.errors.Error as error:
            log.warning(f"Weights & Biases did not answer, so this run is offline: {error}")
            wandb.teardown()
            self.run = wandb.init(mode="offline", **settings)
        # Our own axis, since wandb's drops the steps that a resumed run repeats.
        self.run.define_metric("*", step_metric="step")
        if self.run.offline:
            where = shlex.quote(str(Path(self.run.dir).parent))
            log.info(
                f"Weights & Biases is offline. To upload: wandb login; wandb sync --append {where}"
            )

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        pass

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.run is None:  # under a plain Trainer
            self.open({})
        self.run.log({**metrics, "step": step})

    def log_evaluation(self, split: str, evaluation: Evaluation, step: int) -> None:
        import wandb

        def table(rows: list[dict[str, Any]]) -> Any:
            return wandb.Table(list(rows[0]), [list(row.values()) for row in rows])

        media, names = {"files": table(evaluation.files)}, evaluation.class_names
        if names:
            counts = zip(names, evaluation.confusion, strict=True)
            media["classes"] = table(evaluation.classes)
            media["confusion_counts"] = wandb.Table(
                ["(truth)", *names], [[n, *c] for n, c in counts]
            )
            media["confusion"] = wandb.Image(confusion_picture(evaluation))
        for example in evaluation.examples:
            clouds, name = example.clouds(), example.name
            views: dict[str, Any] = {k: wandb.Object3D(v, caption=name) for k, v in clouds.items()}
            views = views or {k: wandb.Image(v, caption=name) for k, v in example.images().items()}
            for key, view in views.items():
                media.setdefault(key, []).append(view)
        self.run.log({f"{split}/{key}": value for key, value in media.items()} | {"step": step})

    def log_checkpoint(self, path: Path) -> None:
        self.run.log_artifact(str(path), f"model-{self.run.id}", "model", aliases=["best"])

    def close(self, failed: bool) -> None:
        if self.run:
            self.run.finish(exit_code=int(failed))
