"""Weights & Biases."""

import logging
import os
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning import loggers
from pytorch_lightning.utilities import rank_zero_only

from .._files import write_text
from .._process import is_first_rank
from .evaluation import Evaluation
from .loggers import Dashboard
from .pictures import confusion_picture

# wandb would send the command line, the working folder, the program's path and the machine's name.
_NOTHING_LOCAL: dict[str, Any] = {"x_disable_meta": True, "disable_git": True, "host": "flexnet"}
_NOTHING_LOCAL |= {"disable_code": True, "x_save_requirements": False, "disable_job_creation": True}

log = logging.getLogger(__name__)


class WandbLogger(loggers.WandbLogger, Dashboard):
    """With `offline=None`, wandb's own settings decide, and it is offline without a login."""

    def __init__(
        self,
        folder: str,
        project: str = "flexnet",
        entity: str | None = None,
        name: str | None = None,
        offline: bool | None = None,
        group: str | None = None,
    ) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # which would go online in any mode
        self.folder, self.project, self.entity = Path(folder), project, entity
        self.run_name, self.offline = name or self.folder.absolute().name, offline
        self.run: Any = None
        self.group = group
        super().__init__(self.run_name, folder, project=project)

    @property
    def name(self) -> str:
        return self.project

    @property
    def version(self) -> str:
        return self.run.id if self.run else ""

    @property
    def experiment(self) -> Any:
        if self.run is None and is_first_rank():  # under a plain Trainer
            self.open({})
        return self.run or super().experiment

    def _mode(self) -> Any:
        import wandb

        chosen = wandb.setup().settings.mode  # by `wandb offline`, `wandb disabled` or WANDB_MODE
        if chosen == "disabled" or (chosen in ("offline", "dryrun") and self.offline is not False):
            return chosen
        if self.offline is False:
            wandb.setup().settings.mode = "online"
        if not self.offline and wandb.login(verify=False, prompt=False):
            return "online"
        return "offline"

    def open(self, config: dict[str, Any]) -> None:
        import wandb

        mode, record = self._mode(), self.folder / "wandb_id"
        if not record.exists():
            write_text(record, uuid.uuid4().hex[:8])
        settings: dict[str, Any] = {
            **{"project": self.project, "entity": self.entity, "name": self.run_name},
            **{"id": record.read_text().strip(), "dir": self.folder, "config": config},
            "group": self.group,
            "settings": wandb.Settings(
                init_timeout=30, console="off", quiet=True, **_NOTHING_LOCAL
            ),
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
        if mode != "disabled" and self.run.offline:
            # A part that starts in the same second as another has a number after its id.
            folders = self.folder.glob(f"wandb/offline-run-*-{self.run.id}*")
            parts = shlex.join(sorted(map(str, folders)))
            log.info(f"Weights & Biases is offline. To upload: wandb login; wandb sync {parts}")

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        pass

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.experiment.log({**metrics, "step": step})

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

    def log_model(self, path: Path) -> None:
        self.run.log_artifact(str(path), f"model-{self.run.id}", "model", aliases=["best"])

    def close(self, failed: bool) -> None:
        if self.run:
            import wandb

            self.run.finish(exit_code=int(failed))
            wandb.teardown()  # so that the next run of a sweep reads the settings anew
