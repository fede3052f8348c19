import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from statsmodels.stats.inter_rater import fleiss_kappa
from statsmodels.stats.proportion import proportion_confint

from camit.dataset.verdicts import Verdict, record
from camit.pipeline.opening import open_catalog
from camit.review.verdicts import summary

MARKUP = "<img src=x onerror=document.title='ran'>"


@pytest.fixture
def serve(dataset, spawn):
    def start():
        process = spawn("review", dataset, "--port", 0, stderr=subprocess.PIPE, text=True)
        return process, re.search(r"http://\S+", process.stderr.readline())[0]

    return start


def test_the_majority_sets_the_label_and_the_summary_matches_statsmodels(dataset, sql):
    labels = dict(sql("SELECT id, label FROM boxes"))
    wrong = {1: "abc", 2: "ab", 3: "a", 4: "bc", 5: "abc", 6: "abc", 7: "abc", 8: "ab"}
    with open_catalog(dataset) as catalog:
        for rater in "abc":
            flags = {box: rater in wrong.get(box, "") for box in range(1, 61)}
            record(
                catalog,
                rater,
                [
                    Verdict(
                        box,
                        labels[box],
                        not flag,
                        "bus" if flag and box in (2, 3) else None,
                        "audit",
                    )
                    for box, flag in flags.items()
                ],
            )
        record(catalog, "a", [Verdict(100, labels[100], False, None, "doubt")])
        found = summary(catalog)
    audit, everything = found.results
    assert (audit["boxes"], everything["boxes"], audit["accuracy"]) == (60, 61, 53 / 60)
    assert (audit["low"], audit["high"]) == pytest.approx(
        proportion_confint(53, 60, method="wilson")
    )
    assert audit["kappa"] == pytest.approx(
        fleiss_kappa([[n := len(wrong.get(box, "")), 3 - n] for box in range(1, 61)])
    )
    assert found.more["drop"] == [labels[1]]
    assert sql("SELECT label, labelled_by, dropped FROM boxes WHERE id <= 3") == [
        (labels[1], "import", "review"),
        ("bus", "raters: a, b", None),
        (labels[3], "import", None),
    ]


def test_five_clients_and_a_kill_lose_no_verdict(serve, sql):
    process, url = serve()
    labels, confirmed = dict(sql("SELECT id, label FROM boxes")), []

    def client(rater):
        for box, label in labels.items():
            try:
                reply = requests.post(
                    f"{url}api/verdicts",
                    json={
                        "rater": rater,
                        "verdicts": [{"box": box, "shown": label, "correct": box % 2 == 0}],
                    },
                )
            except requests.RequestException:
                return
            assert reply.status_code == 200
            confirmed.append((rater, box, int(box % 2 == 0)))
            if len(confirmed) >= 150:
                process.kill()

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(client, "abcde"))
    assert 150 <= len(confirmed) < 200
    assert set(confirmed) <= set(sql("SELECT rater, box, correct FROM verdicts"))


def test_other_hosts_origins_and_files_are_refused(serve, sql):
    sql("UPDATE boxes SET dropped = 'content' WHERE id = 2")
    _, url = serve()
    assert requests.get(f"{url}photo/1").content[:2] == b"\xff\xd8"
    assert requests.get(url, headers={"Host": "evil.example"}).status_code == 403
    assert (
        requests.post(
            f"{url}api/verdicts", json={}, headers={"Origin": "http://evil.example"}
        ).status_code
        == 403
    )
    for path in (
        "photo/2",
        "photo/999",
        f"photo/{10**30}",
        "photo/..%2Fcatalog.sqlite",
        "catalog.sqlite",
        "docs",
    ):
        assert requests.get(url + path).status_code == 404
    stale = {"rater": "a", "verdicts": [{"box": 1, "shown": "another", "correct": True}]}
    assert requests.post(f"{url}api/verdicts", json=stale).status_code == 409


def test_a_token(serve, refused, monkeypatch):
    assert "CAMIT_REVIEW_TOKEN" in refused("camit", "review", "ds", "--host", "0.0.0.0")
    monkeypatch.setenv("CAMIT_REVIEW_TOKEN", token := "a-long-enough-secret")
    _, url = serve()
    session = requests.Session()
    for given, status in (("wrong", 401), (token, 200)):
        assert session.get(f"{url}photo/1").status_code == 401
        assert session.post(f"{url}api/login", json={"token": given}).status_code == status
    assert session.get(f"{url}photo/1").status_code == 200


def test_in_chromium(serve, sql, command):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    sql(f'UPDATE photos SET title = "{MARKUP}"')
    sql(f"""UPDATE boxes SET given = "{MARKUP}" WHERE given = 'synthetic mini'""")
    sql(
        "INSERT INTO votes SELECT id, 'student', 'm', iif(id = 7, 'synthetic van', label), 0.9 "
        "FROM boxes"
    )
    process, url = serve()
    with sync_playwright() as playwright:
        browser, errors, fetched = playwright.chromium.launch(executable_path=chromium), [], []

        def enter(name):
            page = browser.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: fetched.append(request.url))
            page.goto(url)
            page.fill("#answer", name)
            page.keyboard.press("Enter")
            expect(page.locator("article")).to_have_count(6)
            page.wait_for_load_state("networkidle")
            return page

        page = enter("Ada")
        press, flagged = page.keyboard.press, page.locator("article.wrong")
        expect(page.locator(".label").first).to_have_text(MARKUP)
        expect(page.locator(".title").first).to_have_text(MARKUP)
        page.locator("article img").first.click()
        press("ArrowRight")
        press("Enter")
        expect(flagged).to_have_count(2)
        press("u")
        expect(flagged).to_have_count(1)
        press("c")
        page.fill("#answer", "pick")
        press("Enter")
        expect(flagged.last).to_contain_text("→ synthetic pickup")
        assert sorted(sql("SELECT rater, correct, coalesce(correction, '') FROM verdicts")) == [
            ("ada", 0, ""),
            ("ada", 0, "synthetic pickup"),
        ]

        other = enter("Bo")
        expect(other.locator("article.wrong")).to_have_count(0)
        expect(other.locator(".label")).to_have_text([MARKUP] * 6)

        press("n")
        expect(page.locator("#tally")).to_have_text("1 of 18 cells, 6 photos")
        expect(page.locator("#year")).to_have_value("2014")
        page.select_option("#label", "synthetic van")
        expect(page.locator(".label").first).to_have_text("synthetic van")
        page.click("text=Most doubtful")
        expect(page.locator("article img").first).to_have_attribute("src", "photo/7")
        page.click("text=Random audit")
        expect(page.locator("#task")).to_contain_text("Page 1 of 5. A random sample")
        process.kill()
        page.locator("article:not(.wrong) img").first.click()
        expect(page.locator("#saved")).to_contain_text("Not saved")
        assert (page.title(), errors) == ("camit review", [])
        assert all(address.startswith(url) for address in fetched)
    command("camit", "verdicts", "ds", "--json", "o.json")
    assert json.loads(Path("o.json").read_text())["results"][1]["accuracy"] == pytest.approx(4 / 6)
