import numpy as np
import pytest

from flexnet.data import Image, write_image
from flexnet.data.pairs.spec import PhotoSpec
from flexnet.models import HDRNet
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer


@pytest.mark.parametrize("is_written", [False, True])
def test_a_stopped_job_owns_what_it_wrote_and_nothing_else(tmp_path, monkeypatch, is_written):
    write_image(tmp_path / "in/a.png", Image(np.zeros((8, 8, 3), np.uint8)))
    enhancer = PhotoEnhancer(HDRNet(grid_size=4, thumbnail_size=8), PhotoSpec(), workers=1)

    predict_file = enhancer.predict_file

    def stopped(source, target):
        if is_written:
            predict_file(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PhotoEnhancer, "predict_file", staticmethod(stopped))
        enhancer.predict_files(tmp_path / "in", tmp_path / "out")
    if not is_written:
        write_image(tmp_path / "out/a.png", Image(np.ones((4, 4, 3), np.uint8)))
    summary = enhancer.predict_files(tmp_path / "in", tmp_path / "out")
    assert (len(summary.skipped), len(summary.failed)) == (is_written, not is_written)
