"""The exported page, module and ONNX files in a browser, against flexnet-predict."""

import base64
import tarfile

import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pytest
import skimage

import flexnet
from flexnet.data import Image, read_image, write_image
from flexnet.formats.images.color import adobe_rgb_profile, convert, display_p3_profile, same_space
from tests.commands import AWKWARD, FAULTS, ROOT, run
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


def saved(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / "saved.png")
    return read_image(folder / "saved.png")


def opened(page, model, folder):
    run("export", f"ckpt={model}", f"output={folder}/web", "format=web")
    page.goto((folder / "web/index.html").as_uri())
    return flexnet.load(model)


def predicted(enhancer, path):
    enhancer.enhance(image := read_image(path))
    return image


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
    assert levels_apart(saved(page, tmp_path).data, expected) <= 2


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
    page.wait_for_selector("#message.failed")
    assert page.inner_text("#message.failed").startswith("<b>notes.jpg is not a photo")
    write_image(tmp_path / "p3.png", Image(PHOTO.copy(), icc_profile=profile))
    assert levels_apart(shown(page, tmp_path / "p3.png"), flexnet.load(model)(PHOTO)) <= 2


def test_the_ready_low_light_model(page, tmp_path):
    enhancer, hall = opened(page, "low_light", tmp_path), read_image(FAULTS / "lit_parts/hall.png")
    noise = np.random.default_rng(0).integers(0, 4, (400, 1003, 3), np.uint8)
    wide = np.tile(hall.data, (1, 3, 1))[:, :1003] + noise  # of more than one piece
    alpha = np.where(np.indices((400, 400))[1] < 300, 255, 0).astype(np.uint8)
    photos = {"wide.png": Image(wide), "bright.png": Image(PHOTO.copy())}
    for name, image in (photos | {"cut.png": Image(hall.data, alpha=alpha)}).items():
        write_image(tmp_path / name, image)
    for path in [*(tmp_path / name for name in photos), FAULTS / "panorama/sphere.jpg"]:
        assert levels_apart(shown(page, path), predicted(enhancer, path).data) <= 2, path.name
    found, expected = shown(page, tmp_path / "cut.png"), predicted(enhancer, tmp_path / "cut.png")
    assert levels_apart(found[:, :300], expected.data[:, :300]) <= 2


@pytest.mark.parametrize("variant", ["default", "low_light"])
def test_wide_colours_are_kept(page, photo_model, tmp_path, variant):
    model = write_look(tmp_path / "look.safetensors", photo_model, variant)
    enhancer = opened(page, model if variant == "default" else "low_light", tmp_path)
    vivid = PHOTO // (1 if variant == "default" else 5)
    vivid[:60, :300] = np.uint8([[250, 5, 5], [5, 240, 20], [0, 200, 210]]).repeat(100, 0)
    paths = [AWKWARD / "adobe_rgb_by_exif.jpg"]
    for name, profile in {"p3": display_p3_profile(), "adobe": adobe_rgb_profile()}.items():
        for suffix in ("png", "jpg", "webp"):
            paths.append(tmp_path / f"{name}.{suffix}")
            write_image(paths[-1], Image(vivid.copy(), icc_profile=profile))
    for path in paths:
        on_screen, expected = shown(page, path), predicted(enhancer, path)
        result = saved(page, tmp_path)
        assert same_space(result.icc_profile, expected.icc_profile), path.name
        assert levels_apart(result.data, expected.data) <= 2, path.name
        in_p3 = convert(result.data, result.icc_profile, display_p3_profile()) / 257
        assert levels_apart(on_screen, in_p3.round()) <= 1


def test_colours_that_it_cannot_keep_are_refused(page, photo_model, tmp_path):
    opened(page, photo_model, tmp_path)
    for name, color in {"grey": (90, 100, 110), "green": (0, 255, 0)}.items():
        pixels = np.full((9, 9, 3), color, np.uint8)
        (extra := PIL.PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, 13, 0, 1]))  # BT.2020
        PIL.Image.fromarray(pixels).save(tmp_path / f"{name}.png", pnginfo=extra)
    assert shown(page, tmp_path / "grey.png").shape == (9, 9, 3)
    page.set_input_files("#file", tmp_path / "green.png")
    page.wait_for_selector("#message.failed:has-text('would be clipped')")


def test_a_webp_is_turned_by_its_exif(page, photo_model, tmp_path):
    enhancer, exif = opened(page, photo_model, tmp_path), PIL.Image.Exif()
    for turn in range(1, 9):
        exif[0x0112], path = turn, tmp_path / f"{turn}.webp"
        PIL.Image.fromarray(PHOTO[100:141, 200:270]).save(path, exif=exif, lossless=True)
        assert levels_apart(shown(page, path), predicted(enhancer, path).data) <= 2


def test_after_a_bad_file_the_photo_stays_and_the_file_can_come_again(page, photo_model, tmp_path):
    opened(page, photo_model, tmp_path)
    write_image(tmp_path / "good.png", Image(PHOTO.copy()))
    before, path = shown(page, tmp_path / "good.png"), tmp_path / "late.png"
    path.write_bytes((tmp_path / "good.png").read_bytes()[:30])
    page.set_input_files("#file", path)
    page.wait_for_selector("#message.failed")
    assert page.is_visible("#after") and page.input_value("#file") == ""
    assert levels_apart(saved(page, tmp_path).data, before) == 0
    page.fill("#strength", "0")
    assert levels_apart(saved(page, tmp_path).data, PHOTO) == 0
    write_image(path, Image(PHOTO[:50].copy()))
    assert len(shown(page, path)) == 50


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
