"""The delivery's report in Chromium: on a phone, and in print."""

import base64
import io

import numpy as np
import PIL.Image
import pytest

from flexnet.survey import make_products
from tests.survey.deliveries import facts
from tests.survey.sites import CORNER, scatter, write_las


@pytest.fixture(scope="module")
def delivery(tmp_path_factory):
    """Steep land that faces away from the light, with 60 check points, a blunder at its edge,
    and a dozen low mounds that each hold more earth."""
    folder, random = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    x, y = (xy := scatter(random, 160, 120, 4)).T
    z = 300 - 0.7 * x + 0.7 * y + 3 * (np.hypot(x - 8, y - 112) < 1.5)
    z += 1.3 * (np.hypot(x % 40 - 25, y % 40 - 15) < 3.5)
    xyz = np.column_stack([xy, z]) + CORNER
    rows = [f"P{n},{a},{b},{c}" for n, (a, b, c) in enumerate(xyz[:60].round(3))]
    (folder / "points.csv").write_text("\n".join(rows))
    source = write_las(folder / "north_face.laz", xyz, 2)
    make_products(source, folder, only="report", control=folder / "points.csv")
    return folder


@pytest.fixture
def page(browser, delivery):
    opened = browser.new_page(viewport={"width": 375, "height": 700})
    opened.goto((delivery / "qa.html").as_uri())
    yield opened
    opened.close()


def test_in_print_no_table_is_cut_off_and_colours_stay(page):
    page.emulate_media(media="print")
    hidden = page.eval_on_selector_all(
        ".scroll", "s => s.map(e => e.scrollHeight - e.clientHeight)"
    )
    style = page.eval_on_selector(".swatch", "e => getComputedStyle(e).printColorAdjust")
    assert max(hidden) == 0 and style == "exact"


def test_no_number_breaks_on_a_phone(page):
    lines = page.eval_on_selector_all(
        "td",
        """cells => cells.filter(c => /^[-+\\d.,]+$/.test(c.textContent)).map(c => {
            const text = document.createRange(); text.selectNodeContents(c);
            return new Set([...text.getClientRects()].map(r => r.top)).size; })""",
    )
    assert len(lines) > 200 and set(lines) == {1}


def test_the_place_that_counts_comes_first(page, delivery):
    assert len(facts(delivery)["review"]) > 10
    assert facts(delivery)["review"][0]["height"] > 2 and "by up to" in page.inner_text(".verdict")


def test_a_steep_map_is_not_black_and_each_place_can_be_found(page):
    picture = page.get_attribute("svg[aria-label=Terrain] image", "href").partition(",")[2]
    assert np.mean(np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(picture)))) < 40) < 0.01
    tops = page.eval_on_selector_all(".mark", "s => s.map(e => e.getBBox().y)")
    assert min(tops) >= 0 and page.locator("svg[aria-label=Terrain] .pointer").count() >= 10
    assert "Height, m" in page.text_content("svg[aria-label=Cross-section]")


def test_the_page_names_the_survey_and_its_limits(page):
    assert "north_face" in page.title() and "Limit: 1.50 m" in page.inner_text(".checks")
