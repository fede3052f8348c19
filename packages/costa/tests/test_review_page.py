"""``costa review`` in Chromium: checks are saved and learned at once, and the files follow."""

import json
import shutil
from pathlib import Path

import pytest
from labels_file import read
from PIL import Image
from playwright.sync_api import expect
from review_site import PHONE, Site, choose, finish, open_queue, relabel, turning

from costa._shared.review.server import make_app
from costa.classify.command.job import Job
from costa.classify.command.options import of_last_run
from costa.classify.command.review import Events
from costa.classify.command.session import Session
from costa.classify.labelling.state import load_labeller

STATE = Path("labels.state.npz")
RUN = "--examples", "examples", "--second-pass"


def app():
    labeller = load_labeller(STATE)
    _, options, items = of_last_run(labeller.runs, STATE)
    return make_app(Events(Session(Job(**options), labeller, STATE, items)))


@pytest.fixture
def site(browser):
    with Site(browser, app) as site:
        yield site


def update(page):
    page.click("#act")
    expect(page.locator("#saved")).to_contain_text("Up to date")
    return {row["item"]: row for row in read()}


def open_label(page, label):
    open_queue(page, "By label")
    turning(page, lambda: page.select_option("#menu", f"class {label}"))


def first_item(page):
    return page.locator("article").first.evaluate("a => a.card.lead.caption").strip()


def test_one_check_names_a_group_and_the_files_follow(site, classify):
    assert "costa review labels.state.npz" in classify("stream", *RUN, "--folders", "sorted").err
    page = site.enter(tab="Unknowns")
    for place in range(3):
        relabel(page, place, "zebra", new=not place)
    expect(page.locator("#status")).to_contain_text("changed")
    stripes = [row for item, row in update(page).items() if "stripes" in item]
    assert [row["source"] for row in stripes].count("user") == 3
    assert [row["label"] for row in stripes].count("zebra") >= 25
    assert len(list(Path("sorted/zebra").iterdir())) >= 25
    assert load_labeller(STATE).knowledge.names[-1] == "zebra"

    for _ in range(3):
        turning(page, page.locator("#undo").click)
    assert {row["source"] for row in update(page).values()} == {"model"}
    assert "zebra" not in load_labeller(STATE).knowledge.names


def test_an_older_table_does_not_revert_a_newer_check(site, classify):
    classify("stream", *RUN)
    Path("old.csv").write_text("item,label\nstream/red/0.png,green\n")
    classify("stream", *RUN, "--state", STATE, "--corrections", "old.csv")
    page = site.enter()
    open_label(page, "green")
    page.locator("article", has_text="checked").press("c")
    choose(page, "blue")
    assert update(page)["stream/red/0.png"]["label"] == "blue"
    classify("stream", *RUN, "--state", STATE, "--corrections", "old.csv")
    assert {row["item"]: row for row in read()}["stream/red/0.png"]["label"] == "blue"


def test_a_class_can_change_its_case_be_merged_and_be_made_again(site, classify):
    classify("stream", *RUN)
    page = site.enter()
    open_label(page, "red")
    for typed, is_new in (("Red", True), ("blue", False)):
        page.click("#rename")
        page.fill("#answer", typed)
        page.locator("#choices button").nth(-1 if is_new else 0).click()
        expect(page.locator("#saved")).to_contain_text(f"is now {typed}")
        assert update(page)["stream/red/0.png"]["label"] == typed
    relabel(page, 0, "red", new=True)
    assert update(page)[first_item(page)]["label"] == "red"


def timed_card():
    """Three bursts of two frames. The first frame has two boxes, and the others one."""
    Path("card/CAM01/DCIM/100RECNX").mkdir(parents=True)
    images = []
    for i, colour in enumerate(["red", "red", "blue", "blue", "green", "green"]):
        name, exif = f"CAM01/DCIM/100RECNX/{i}.jpg", Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 0{i // 2}:00:0{i}"
        Image.open(f"stream/{colour}/{i}.png").save(f"card/{name}", exif=exif)
        boxes = [[0, 0, 1, 1], [0, 0, 0.6, 0.6]][: 1 + (i == 0)]
        found = [{"category": "1", "conf": 0.9, "bbox": box} for box in boxes]
        images.append({"file": name, "detections": found})
    Path("md.json").write_text(json.dumps({"images": images}))


def test_a_card_is_an_event_and_empty_is_for_all_its_boxes(site, classify):
    timed_card()
    classify("card", *RUN, "--fixed-camera", "--boxes", "md.json")
    page = site.enter()
    expect(page.locator("article")).to_have_count(3)
    card = page.locator("article", has_text="2024-05-01 00:00:0")
    expect(card.locator(".title")).to_contain_text("CAM01")
    expect(card.locator(".strip button")).to_have_count(2)
    card.locator(".choices >> text=empty").click()
    other = page.locator("article", has_text="01:00:0")
    other.locator(".strip button").click()
    page.click("#relabel")
    choose(page, "yellow")
    page.click("#close")
    labels = [row["label"] for row in update(page).values()]
    assert (labels[:2], sorted(labels[2:4])) == (["empty"] * 2, ["blue", "yellow"])
    assert sorted(row["Species"] for row in read("records.csv")) == ["blue", "green", "yellow"]
    page.reload()
    expect(page.locator("article")).to_have_count(1)
    finish(page)
    expect(page.locator("#task")).to_contain_text("This queue is finished")


def test_the_audit_is_blind_and_teaches_nothing(site, classify):
    shutil.rmtree("stream/stripes")
    classify("stream", *RUN, "--audit", 4)
    page = site.enter(tab="Audit", **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator(".label")).to_have_text(["No label yet"] * 4)
    for card in page.locator("article").all():
        colour = Path(card.evaluate("a => a.card.lead.caption")).parent.name
        card.locator(f".choices >> text={colour}").tap()
    expect(page.locator("#task")).to_contain_text("100.0 (")
    assert {row["source"] for row in update(page).values()} == {"model"}
    assert "Accuracy" in classify("stream", *RUN, "--state", STATE).out


def test_a_frame_s_own_label_outlasts_a_verdict_on_its_card(site, classify):
    timed_card()
    classify("card", *RUN, "--fixed-camera")
    page = site.enter()
    card = page.locator("article", has_text="01:00:0")
    card.locator(".strip button").click()
    page.click("#relabel")
    choose(page, "yellow")
    page.click("#close")
    card.press("r")
    assert sorted(row["label"] for row in list(update(page).values())[2:4]) == ["blue", "yellow"]
    card.press("c")
    choose(page, "red")
    assert sorted(row["label"] for row in list(update(page).values())[2:4]) == ["red", "yellow"]


def test_an_event_that_is_right_is_one_checked_detection(site, classify):
    timed_card()
    found = json.loads(Path("md.json").read_text())
    found["images"][2]["detections"][0]["conf"] = 0.15
    found["images"][3]["detections"] = []
    Path("md.json").write_text(json.dumps(found))
    classify("card", *RUN, "--fixed-camera", "--boxes", "md.json")
    assert [row["label"] for row in read()[2:4]] == ["blue", "unknown"]
    page = site.enter()
    finish(page)
    update(page)
    rows = [(row["Species"], row["n_images"], row["Checked"]) for row in read("records.csv")]
    assert rows == [(name, "2", "yes") for name in ("blue", "green", "red")]


def test_a_new_class_can_win_a_dispute_over_its_only_photo(site, classify):
    classify("stream", *RUN)
    first, second = site.enter(), site.enter()
    second.click("#rater")
    second.fill("#answer", "Bo")
    turning(second, lambda: second.press("#answer", "Enter"))
    item = first_item(first)
    relabel(first, 0, "moss", new=True)
    update(first)
    relabel(second, 0, "yellow")
    open_queue(second, "Disputed")
    second.click(".choices >> text=moss")
    assert update(second)[item]["label"] == "moss"


def test_the_command_writes_the_files_with_no_check_and_remembers_which(
    classify, command, monkeypatch
):
    monkeypatch.setattr("costa._shared.review.server.serve", lambda *_: None)
    classify("stream", *RUN)
    for flags in (["--folders", "sorted"], []):
        command("costa", "review", STATE, *flags)
        assert Path("sorted/red/0.png").exists()
        shutil.rmtree("sorted")
    Path("stream").rename("moved")
    assert "on their new folder" in command("costa", "review", STATE, status=2).err
