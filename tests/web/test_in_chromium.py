"""The exported page, module and ONNX files in a browser, against flexnet-predict."""

import base64
import tarfile

import numpy as np
import PIL.Image
import pytest
import skimage

import flexnet
from flexnet.data import Image, read_image, write_image
from flexnet.formats.images.color import display_p3_profile
from tests.commands import ROOT, run
from tests.looks import VARIANTS, write_look

PHOTO = skimage.data.coffee()[:301, :437]
PIXELS = """() => {
  const canvas = document.querySelector("#after"), { width, height } = canvas;
  const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
  return [height, width, new Uint8Array(data).toBase64()];
}"""


def shown(page, path):
    page.set_input_files("#file", path)
    page.wait_for_selector(f"#message:has-text('{path.name}, ')")
    height, width, data = page.evaluate(PIXELS)
    return np.frombuffer(base64.b64decode(data), np.uint8).reshape(height, width, 4)[..., :3]


def levels_apart(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).max()


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_page_shows_what_predict_writes(page, photo_model, tmp_path, variant):
    model = write_look(tmp_path / "look.safetensors", photo_model, variant)
    run("export", f"ckpt={model}", f"output={tmp_path}/web", "format=web")
    requests, exif = [], PIL.Image.Exif()
    page.goto((tmp_path / "web/index.html").as_uri())
    page.on("request", lambda request: requests.append(request.url))
    exif[0x0112] = 6
    PIL.Image.fromarray(PHOTO).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    for name, pixels in {"odd.png": PHOTO, "tiny.png": PHOTO[150:151, 200:203]}.items():
        write_image(tmp_path / name, Image(pixels.copy()))
    for name in ("turned.jpg", "tiny.png", "odd.png"):
        run("predict", f"ckpt={model}", f"input={tmp_path / name}", f"output={tmp_path}/{name}.png")
        expected = read_image(tmp_path / f"{name}.png").data
        assert levels_apart(shown(page, tmp_path / name), expected) <= 2
    assert np.abs(expected - PHOTO.astype(int)).mean() > 5 and not requests
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    with page.expect_download() as download:
        page.click("#save")
    assert levels_apart(np.array(PIL.Image.open(download.value.path()))[..., :3], expected) <= 2


def test_a_dropped_file_that_is_no_photo_gets_a_message(page, photo_model, tmp_path):
    profile = display_p3_profile()
    model = write_look(
        tmp_path / "p3.safetensors", photo_model, "default", base64.b64encode(profile).decode()
    )
    run("export", f"ckpt={model}", f"output={tmp_path}/web", "format=web")
    page.goto((tmp_path / "web/index.html").as_uri())
    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["words"], "<b>notes.jpg"));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    assert page.inner_text("#message.failed").startswith("<b>notes.jpg is not a photo")
    write_image(tmp_path / "p3.png", Image(PHOTO.copy(), icc_profile=profile))
    assert levels_apart(shown(page, tmp_path / "p3.png"), flexnet.load(model)(PHOTO)) <= 2


def test_transparent_pixels_count_as_they_do_for_predict(page, photo_model, tmp_path):
    model = write_look(tmp_path / "look.safetensors", photo_model, "default")
    run("export", f"ckpt={model}", f"output={tmp_path}/web", "format=web")
    page.goto((tmp_path / "web/index.html").as_uri())
    alpha = np.where(np.indices(PHOTO.shape[:2])[1] < 200, 255, 0).astype(np.uint8)
    write_image(tmp_path / "cut.png", Image(PHOTO.copy(), alpha=alpha))
    found = shown(page, tmp_path / "cut.png")
    flexnet.load(model).predict_file(tmp_path / "cut.png", tmp_path / "out.png")
    assert levels_apart(found[:, :200], read_image(tmp_path / "out.png").data[:, :200]) <= 2


def test_the_module_as_the_guide_uses_it(page, served, photo_model, tmp_path):
    run("export", f"ckpt={photo_model}", f"output={tmp_path}/web", "format=web")
    write_image(tmp_path / "photo.png", Image(PHOTO.copy()))
    example = (ROOT / "docs/guides/photos.md").read_text().split("```js\n")[1].split("```")[0]
    (tmp_path / "index.html").write_text(f"""<canvas id="after"></canvas><script type="module">
const file = await (await fetch("photo.png")).blob(), canvas = document.querySelector("canvas");
{example}
document.title = "done";</script>""")
    page.goto(served)
    page.wait_for_function("document.title == 'done'")
    found = np.frombuffer(base64.b64decode(page.evaluate(PIXELS)[2]), np.uint8).reshape(301, 437, 4)
    assert levels_apart(found[..., :3], flexnet.load(photo_model, strength=0.8)(PHOTO)) <= 2


@pytest.mark.parametrize("variant", ["default", "low_light"])
def test_onnx_under_wasm(page, served, photo_model, tmp_path, variant):
    (package,) = ROOT.glob("build/web/onnxruntime-web-*.tgz")  # which `make check-web` fetches
    with tarfile.open(package) as archive:
        for name in (
            "ort.wasm.min.js",
            "ort-wasm-simd-threaded.mjs",
            "ort-wasm-simd-threaded.wasm",
        ):
            (tmp_path / name).write_bytes(archive.extractfile(f"package/dist/{name}").read())
    model = (
        variant
        if variant == "low_light"
        else write_look(tmp_path / "a.safetensors", photo_model, variant)
    )
    run("export", f"ckpt={model}", f"output={tmp_path}/model.onnx")
    photo = np.tile(PHOTO // 5, (4, 1, 1))[:1001]  # of more than one band
    (tmp_path / "input").write_bytes((photo.transpose(2, 0, 1) / np.float32(255)).tobytes())
    (tmp_path / "index.html").write_text('<script src="ort.wasm.min.js"></script>')
    page.goto(served)
    data = page.evaluate("""async () => {
      const session = await ort.InferenceSession.create("model.onnx");
      const values = new Float32Array(await (await fetch("input")).arrayBuffer());
      const { output } = await session.run({ input: new ort.Tensor(values, [1, 3, 1001, 437]) });
      return new Uint8Array(output.data.slice().buffer).toBase64();
    }""")
    found = np.frombuffer(base64.b64decode(data), np.float32)
    found = (255 * found.reshape(3, 1001, 437).transpose(1, 2, 0)).round()
    assert levels_apart(found, flexnet.load(model)(photo)) <= 1
