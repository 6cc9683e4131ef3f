import subprocess
import sys

from tests.commands import ROOT


def test_surveys_and_batches_import_without_torch():
    paths = [path for part in ("survey", "batch") for path in ROOT.glob(f"flexnet/{part}/**/*.py")]
    names = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths}
    names = {name.removesuffix(".__init__") for name in names}
    assert {"flexnet.survey.products.report", "flexnet.batch.runner"} < names
    code = f"import sys, {', '.join(sorted(names))}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" not in loaded


def test_the_framework_imports_nothing_of_the_ready_model_or_of_the_products():
    code = "from flexnet.tasks import Segmentation; from flexnet.data import CloudData, S3DIS"
    code += "; import sys; print(*(name for name in sys.modules if name.startswith('flexnet')))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "flexnet.tasks.segmentation.module" in loaded
    assert not any(part in loaded for part in ("airborne", "products", "survey.engine"))
