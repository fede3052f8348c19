"""The review page in Chromium, used as curators use it."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from review_site import PHONE, Site, choose, finish, look, open_queue, relabel, turning

import camit
from camit._shared.review.server import make_app
from camit.collect.synthetic import write_cars
from camit.review.source import Crops

MARKUP = "<img src=x onerror=document.title='ran'>"
CORRECTED = "SELECT corrected FROM boxes WHERE corrected IS NOT NULL"
LOGGED = "SELECT count(*) FROM log"


@pytest.fixture
def site(browser, dataset):
    with Site(browser, lambda folder="ds": make_app(Crops(Path(folder).resolve()))) as site:
        yield site


def test_keys_undo_and_markup(site, sql):
    sql(f'UPDATE photos SET title = "{MARKUP}"')
    sql(f"""UPDATE boxes SET given = "{MARKUP}" WHERE given = 'synthetic mini'""")
    page = site.enter("Ada")
    press, flagged = page.keyboard.press, page.locator("article.wrong")
    expect(page.locator(".label")).to_have_text([MARKUP] * 6)
    expect(page.locator(".title").first).to_have_text(MARKUP)
    page.locator(".lead").first.click()
    press("ArrowRight")
    press("Enter")
    expect(flagged).to_have_count(2)
    press("u")
    expect(page.locator("#saved")).to_have_text("Undone.")
    relabel(page, 1, "pick")
    assert sql(CORRECTED) == ["synthetic pickup"]
    assert sql("SELECT count(*) FROM boxes WHERE dropped = 'review'") == [1]
    expect(site.enter("Bo").locator("article.wrong")).to_have_count(0)
    finish(page)
    expect(page.locator("#menu option:checked")).to_contain_text("2014")
    assert page.title() == "Review"


def test_votes_are_shown_but_not_in_the_audit(site, sql):
    for role, label in (("first", "label"), ("second", "iif(id = 7, 'synthetic van', label)")):
        sql(f"INSERT INTO votes SELECT id, '{role}', 'model {role}', {label}, 0.9 FROM boxes")
    page = site.enter("Ada", "Most doubtful")
    card = page.locator("article").first
    expect(card.locator("li")).to_have_text(["Teacher 1agrees90%", "Teacher 2synthetic van90%"])
    card.press("1")
    expect(card).to_have_class("changed")
    assert sql("SELECT id FROM boxes WHERE corrected = 'synthetic van'") == [7]
    open_queue(page, "Random audit")
    expect(page.locator("article li")).to_have_count(0)


def test_a_pass_does_not_undo_a_correction_and_the_dispute_is_settled(site, sql, command):
    ada, bo = site.enter("Ada"), site.enter("Bo")
    relabel(ada, 0, "bus", new=True)
    finish(bo)
    assert sql("SELECT label FROM boxes WHERE disputed") == ["bus"]
    assert "Disputed" in command("camit", "verdicts", "ds").out

    cy = site.enter("Cy", "Disputed")
    expect(cy.locator("article li")).to_have_text(["adabus", "bosynthetic minipassed"])
    cy.click(".choices >> text=synthetic mini")
    expect(cy.locator("article")).to_have_class("right")
    assert sql("SELECT count(*) FROM boxes WHERE disputed OR corrected IS NOT NULL") == [0]
    cy.click("#undo")
    expect(cy.locator("#saved")).to_have_text("Undone.")
    assert sql("SELECT label FROM boxes WHERE disputed") == ["bus"]


def test_an_older_tab_does_not_erase_a_correction(site, sql):
    older = site.enter("Ada")
    newer = site.new_tab(older.context)
    relabel(newer, 2, "van")
    relabel(older, 2, "pick", state="failed")
    expect(older.locator("#saved")).to_contain_text("newer verdict")
    turning(older, older.locator("#discard").click)
    expect(older.locator("article").nth(2)).to_contain_text("→ synthetic van")
    finish(older)
    assert sql(CORRECTED) == ["synthetic van"]


def test_only_what_was_seen_counts_as_right(site, sql):
    page = site.enter("Ada", "Random audit")
    look(page)
    turning(page, lambda: page.dblclick("#next", delay=60))
    assert sql(LOGGED) == [24]

    # The second row's photos are on screen, and its labels are under the footer.
    tops = page.locator(".label").evaluate_all("all => all.map(l => l.getBoundingClientRect().y)")
    across = sum(top < tops[0] + 1 for top in tops)
    height = round(tops[across] + page.locator("footer").bounding_box()["height"])
    short = site.enter("Bo", "Random audit", viewport={"width": 1400, "height": height})
    look(short, across)
    short.wait_for_timeout(300)
    short.keyboard.press("n")
    expect(short.locator("#saved")).to_contain_text(f"{24 - across} more on this page are not seen")
    assert sql(f"{LOGGED} WHERE rater = 'bo'") == [across]


def test_a_save_that_hangs_and_fails_stops_the_queue(site, sql):
    page = site.enter("Ada")
    look(page)
    site.may_save.clear()
    relabel(page, 0, "van", state="pending")
    page.keyboard.press("n")
    site.failure = "The disk is full."
    site.may_save.set()
    expect(page.locator("article").first).to_have_class("failed")
    page.keyboard.press("n")
    page.wait_for_timeout(300)
    expect(page.locator("#saved")).to_have_text("Not saved: The disk is full.")
    expect(page.locator("#menu option:checked")).to_contain_text("2013")
    assert sql(LOGGED) == [0]
    site.failure = None
    page.click("#retry")
    expect(page.locator("article").first).to_have_class("changed")
    assert sql(CORRECTED) == ["synthetic van"]


def test_a_reload_during_a_slow_save_warns_and_loses_nothing(site, sql):
    page, warned = site.enter("Ada"), []
    page.on("dialog", lambda dialog: warned.append(dialog.type) or dialog.accept())
    site.may_save.clear()
    for place, name in enumerate(["van", "pick"]):
        relabel(page, place, name, state="pending")
    page.reload()
    site.may_save.set()
    expect(page.locator("article.changed")).to_have_count(2)
    assert warned == ["beforeunload"]
    assert sorted(sql(CORRECTED)) == ["synthetic pickup", "synthetic van"]
    assert sql(LOGGED) == [2]


def test_held_keys_and_typos_change_nothing_else(site, sql):
    page = site.enter("Ada")
    page.keyboard.press("c")
    page.fill("#answer", "synthetic vna")
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.locator("#ask")).to_be_visible()
    page.fill("#answer", "synthetic")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    for key in ("Enter", "r"):
        for _ in range(5):
            page.keyboard.down(key)
        page.keyboard.up(key)
        expect(page.locator("#saved")).to_contain_text("Saved")
        page.keyboard.press("ArrowRight")
    expect(page.locator("article.right")).to_have_count(1)
    assert sql("SELECT label FROM log") == ["synthetic pickup", "synthetic mini"]


def test_another_data_set_on_the_same_port_and_photos_that_moved(site, sql):
    page = site.enter("Ada")
    look(page)
    site.stop()
    camit.import_photos("b", write_cars(Path("more"), per_cell=6, years=range(2013, 2017), size=48))
    minis = "SELECT path FROM photos JOIN boxes ON photo = photos.id WHERE label LIKE '%mini'"
    Path(sql(minis, "b")[0]).unlink()
    site.start("b")
    page.keyboard.press("z")
    expect(page.locator("#caption")).to_contain_text("cannot be shown")
    page.keyboard.press("z")
    page.locator(".lead").nth(1).click()
    expect(page.locator("#saved")).to_contain_text("Other photos are served here")
    page = site.new_tab(page.context)
    expect(page.locator(".problem:visible")).to_contain_text("camit relink")
    assert sql(LOGGED, "b") == [0]


def test_a_class_that_is_renamed_meanwhile_is_not_written_back(site, sql, command):
    page = site.enter("Ada")
    look(page)
    command("camit", "rename", "ds", "synthetic mini", "city car")
    page.click("#next")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    turning(page, page.locator("#discard").click)
    expect(page.locator(".label").first).to_have_text("city car")
    page.click("#rename")
    choose(page, "City Car", new=True)
    expect(page.locator(".label").first).to_have_text("City Car")
    finish(page)
    assert sql("SELECT DISTINCT label FROM log") == ["City Car"]
    assert sql("SELECT count(*) FROM boxes WHERE label = 'synthetic mini'") == [0]


def test_undo_outlasts_new_suggestions(site, sql):
    sql("UPDATE boxes SET given = NULL WHERE id <= 3")
    sql("INSERT INTO suggestions SELECT id, 'cab', 0.5, 'm', id, NULL FROM boxes WHERE id <= 3")
    ada = site.enter("Ada")
    relabel(ada, 0, "bus", new=True)
    finish(ada)
    expect(ada.locator("#task")).to_contain_text("This queue is finished")
    assert sql("SELECT label FROM boxes WHERE id <= 3") == ["bus", "cab", "cab"]
    sql("UPDATE suggestions SET suggested = 'tram' WHERE box = 2")  # as a second suggest does
    for left in (2, 3):
        ada.keyboard.press("u")
        expect(ada.locator("article")).to_have_count(left)
    assert sql("SELECT label FROM boxes WHERE id <= 3") == [None] * 3


def test_a_new_class_is_offered_and_keeps_one_spelling(site, sql):
    page = site.enter("Ada")
    relabel(page, 0, "School Bus", new=True)
    relabel(page, 1, "school-bus")
    assert sql(CORRECTED) == ["School Bus"] * 2


def test_by_touch_at_390_pixels_and_across_a_reload(site, sql):
    page = site.enter("Ada", "Random audit", **PHONE)
    turning(page, page.locator("#skip").tap)
    page.locator(".correct").first.tap()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    buttons = page.locator("button:visible").evaluate_all("all => all.map(b => b.offsetHeight)")
    assert min(buttons) >= 40
    page.tap("#choices >> text=none of these")
    expect(page.locator("#saved")).to_contain_text("Saved")
    assert sql("SELECT reason FROM boxes WHERE dropped = 'review'") == ["of none of the classes"]
    page.reload()
    expect(page.locator("article").first).to_contain_text("→ none of these")
    page.tap("#undo")
    expect(page.locator("#saved")).to_have_text("Undone.")
    assert sql("SELECT count(*) FROM boxes WHERE dropped IS NULL") == [108]


def luminance(colour):
    """WCAG 2's."""
    rgb = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_long_names_and_buttons_can_be_read_on_a_laptop(site, sql, scheme):
    sql("UPDATE boxes SET given = 'Mercedes-Benz E-Class Estate (W212) Avantgarde facelift'")
    page = site.enter("Ada", viewport={"width": 1280, "height": 720}, color_scheme=scheme)
    is_cut = "l => l.scrollWidth > l.clientWidth || l.scrollHeight > l.clientHeight"
    assert not page.locator("article h2").first.evaluate(is_cut)
    colours = "all => all.map(b => getComputedStyle(b)).map(s => [s.color, s.backgroundColor])"
    for pair in page.locator("button:visible").evaluate_all(colours):
        darker, lighter = sorted(luminance(colour) + 0.05 for colour in pair)
        assert lighter / darker >= 4.5


def test_from_bare_crops_to_checked_suggestions(site, sql, tiny_dino):
    sql("UPDATE boxes SET given = NULL")
    page = site.enter("Ada")
    expect(page.locator(".label").first).to_have_text("No label yet")
    relabel(page, 0, "one", new=True)
    relabel(page, 1, "other", new=True)
    camit.suggest("ds", encoder=tiny_dino)
    page.reload()
    expect(page.locator("article li").first).to_contain_text("Suggested")
    shown = page.locator("article").evaluate_all("all => all.map(a => a.card.lead.id)")
    waiting = [row for row in camit.read_rows("ds") if row["review_place"] is not None]
    waiting.sort(key=lambda row: row["review_place"])
    assert shown == [str(row["box"]) for row in waiting[:24]]
    finish(page)
    by = sql("SELECT labelled_by, count(*) FROM boxes GROUP BY 1")
    assert by == [(None, 82), ("raters: ada", 26)]
