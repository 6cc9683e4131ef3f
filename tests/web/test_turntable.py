"""The pages of scans, reports and studies in Chromium, at a phone's width."""

import shutil

import numpy as np

from flexnet.data import Cloud, write_cloud
from tests.commands import SCANS, run, street

NAME = "<img src=x onerror=\"document.title='run'\">&'"
PICTURE = """canvas => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  done([...data.filter((_, at) => at % 4 == 1)]);
})))"""


def opened(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375 and page.title() != "run"
    assert path.stat().st_size < 10e6


def picture(page):
    return np.array(page.locator("canvas").first.evaluate(PICTURE))


def test_a_scan_turns_zooms_and_changes_its_colours(page, tmp_path):
    cloud = street(0)
    rows = np.arange(450_000) % len(cloud.xyz)
    fields = {"label": cloud.label, "prediction": cloud.label % 3, "confidence": cloud.rgb[:, 0]}
    large = Cloud(cloud.xyz[rows] + 5e6, cloud.rgb[rows], {k: v[rows] for k, v in fields.items()})
    write_cloud(source := tmp_path / f"{NAME}.ply", large)
    run("view", f"input={source}", f"output={tmp_path / 'scan.html'}")
    opened(page, tmp_path / "scan.html")
    titles = page.locator("button").all_inner_texts()
    assert titles == ["prediction", "truth", "error", "confidence", "rgb", "height"]
    assert page.inner_text("h1") == source.name and (first := picture(page)).min() < 200
    page.click("button:has-text('error')")
    assert np.array_equal((errors := picture(page)) < 255, first < 255) and (errors != first).any()
    assert page.inner_text(".legend").split() == ["rightwrong"]
    page.hover("canvas")
    page.mouse.wheel(0, 500)
    page.wait_for_timeout(200)
    assert ((small := picture(page)) < 255).sum() < 0.5 * (first < 255).sum()
    page.mouse.down()
    page.mouse.move(300, 300)
    page.mouse.up()
    assert not np.array_equal(picture(page), small)
    page.dblclick("canvas")
    assert np.array_equal(picture(page), errors)


def test_a_study_and_its_reports(page, scans, tmp_path):
    root = shutil.copytree(scans, tmp_path / "scans")
    next(root.glob("test/*")).rename(root / f"test/{NAME}{next(root.glob('test/*')).suffix}")
    given = *SCANS, f"data.root={root}", "data.classes={'<b>\"x':[2],wall:[6]}", "task.lr=0,0.01"
    run("train", "--multirun", *given, f"output_dir={tmp_path / NAME}")
    opened(page, tmp_path / NAME / "study.html")
    assert NAME in page.inner_text("h1") and '<b>"x' in page.inner_text("body")
    assert page.locator("img").count() == 2 and "Test scores of the best" in page.content()
    opened(page, tmp_path / NAME / "1/report.html")
    titles = page.locator(".turntable").first.locator("button").all_inner_texts()
    assert titles == ["truth", "prediction", "errors", "confidence"] and picture(page).min() < 200
    assert NAME in page.inner_text("body") and '<b>"x' in page.locator(".legend").first.inner_text()
