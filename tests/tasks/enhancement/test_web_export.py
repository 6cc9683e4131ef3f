"""What `format=web` refuses. tests/web runs what it writes."""

import base64

import pytest

from flexnet.errors import InputError
from flexnet.formats.images.color import adobe_rgb_profile
from flexnet.tasks import export_model
from tests.looks import write_look


def test_other_models_and_settings_are_refused_by_name(photo_model, tmp_path):
    profile = base64.b64encode(adobe_rgb_profile()).decode()
    wide = write_look(tmp_path / "wide.safetensors", photo_model, "plain", profile)
    for model, settings, words in [
        ("airborne", {}, "segmentation"),
        (wide, {}, "browsers only in sRGB"),
        (photo_model, {"strength": 2}, "strength does not apply to format=web"),
        (photo_model, {"format": "html"}, "or format=web"),
    ]:
        with pytest.raises(InputError, match=words):
            export_model(model, tmp_path / "web", **{"format": "web"} | settings)
    assert not (tmp_path / "web").exists()


def test_a_page_of_the_users_own_is_not_replaced(photo_model, tmp_path):
    (page := tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="overwrite=true"):
        export_model(photo_model, tmp_path, format="web")
    assert list(tmp_path.iterdir()) == [page] and page.read_text() == "mine"
    export_model(photo_model, tmp_path, format="web", overwrite=True)
    export_model(photo_model, tmp_path, format="web")
    assert "<canvas" in page.read_text()
