import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import krippendorff
import numpy as np
import pytest
import requests
from statsmodels.stats.inter_rater import fleiss_kappa
from statsmodels.stats.proportion import proportion_confint

import camit
from camit._shared.review.log import Entry
from camit.dataset import suggestions
from camit.dataset.suggestions import Suggestion
from camit.dataset.verdicts import record, settle_all, shown_label
from camit.pipeline.opening import open_catalog
from camit.review.source import Crops
from camit.review.verdicts import summary

pytestmark = pytest.mark.slow


@pytest.fixture
def serve(dataset, spawn):
    def start():
        process = spawn("review", dataset, "--port", 0, stderr=subprocess.PIPE, text=True)
        url = re.search(r"http://\S+", process.stderr.readline())[0]
        return process, url, f"{url}api/{Crops(dataset).identity}/"

    return start


def give(rater, wrong, boxes, queue, correction=None):
    """Flag those of `boxes` that are in `wrong`, and finish their page."""
    with open_catalog("ds") as catalog:
        shown = {str(box): shown_label(catalog, box) for box in boxes}
        kind = "ruling" if queue == "dispute" else "verdict"
        flags = [
            Entry(b, rater, kind, x, correction, queue) for b, x in shown.items() if int(b) in wrong
        ]
        record(catalog, [*flags, *(Entry(b, rater, "pass", x, x, queue) for b, x in shown.items())])


def step(rater, box, shown, label):
    change = {"subject": str(box), "kind": "verdict", "shown": shown, "label": label}
    return {
        "rater": rater,
        "queue": "audit",
        "tab": rater,
        "number": box,
        "since": 0,
        "changes": [change],
    }


def test_the_majority_sets_the_label_and_the_summary_matches_statsmodels(dataset, sql, command):
    labels = dict(sql("SELECT id, label FROM boxes"))
    wrong = {1: "abc", 2: "ab", 3: "a", 4: "bc", 5: "abc", 6: "abc", 7: "abc", 8: "ab"}
    for rater in "abc":
        flagged = [box for box, raters in wrong.items() if rater in raters]
        give(rater, flagged, [2, 3], "audit", "bus")
        give(rater, flagged, [1, *range(4, 61)], "audit")
    give("a", [100], [100], "doubt")
    with open_catalog(dataset) as catalog:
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
        ("bus", "raters: a", None),  # two passed pages do not outweigh a correction
    ]
    assert "53 of 60 labels" in found.summary
    assert "Disputed: 4." in command("camit", "status", "ds").out
    with pytest.warns(UserWarning, match="disagree on 4 box"):
        camit.export("ds", "out", keep_faces=True)
    assert "disagree on 4 box" in Path("out/README.md").read_text()


def test_five_clients_and_a_kill_lose_no_verdict(serve, sql):
    process, _, api = serve()
    labels, confirmed = dict(sql("SELECT id, label FROM boxes")), []

    def client(rater):
        for box, label in labels.items():
            try:
                verdict = step(rater, box, label, None if box % 2 else label)
                reply = requests.post(f"{api}steps", json=verdict)
            except requests.RequestException:
                return
            assert reply.status_code == 200
            confirmed.append((rater, box, int(box % 2 == 0)))
            if len(confirmed) >= 150:
                process.kill()

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(client, "abcde"))
    assert 150 <= len(confirmed) < 200
    assert set(confirmed) <= set(sql("SELECT rater, box, label IS shown FROM log"))


def test_other_hosts_origins_and_files_are_refused(serve, sql):
    sql("UPDATE boxes SET dropped = 'content' WHERE id = 2")
    _, url, api = serve()
    assert requests.get(f"{api}picture/1").content[:2] == b"\xff\xd8"
    assert requests.get(url, headers={"Host": "evil.example"}).status_code == 403
    foreign = {"Origin": "http://evil.example"}
    assert requests.post(f"{api}steps", json={}, headers=foreign).status_code == 403
    for box in (2, 999, 10**30):
        assert requests.get(f"{api}picture/{box}").json() == {"detail": "There is no such box."}
    for address in (f"{api}picture/..%2Fcatalog.sqlite", f"{url}catalog.sqlite", f"{url}docs"):
        assert requests.get(address).status_code == 404
    assert requests.post(f"{api}steps", json=step("a", 1, "another", "another")).status_code == 409


def test_a_token(serve, refused, monkeypatch):
    assert "CAMIT_REVIEW_TOKEN" in refused("camit", "review", "ds", "--host", "0.0.0.0")
    monkeypatch.setenv("CAMIT_REVIEW_TOKEN", token := "a-long-enough-secret")
    _, url, api = serve()
    session = requests.Session()
    for typed, status in (("wrong", 401), (token, 200)):
        assert session.get(f"{api}picture/1").status_code == 401
        assert session.post(f"{url}api/login", json={"token": typed}).status_code == status
    assert session.get(f"{api}picture/1").status_code == 200


def test_agreement_is_over_the_boxes_that_both_saw_and_the_audit_stays_blind(dataset):
    give("a", range(1, 11), range(1, 73), "audit")
    give("b", range(8, 11), range(1, 49), "audit")
    (audit, _) = camit.summarise_verdicts("ds").results
    codes = [
        [box > 10 for box in range(1, 73)],
        [*(not 8 <= b <= 10 for b in range(1, 49)), *[np.nan] * 24],
    ]
    assert (audit["boxes"], audit["shared"], audit["ties"]) == (72, 48, 7)
    assert audit["alpha"] == pytest.approx(
        krippendorff.alpha(np.array(codes, float), level_of_measurement="nominal")
    )
    assert audit["kappa"] == pytest.approx(
        fleiss_kappa([[1, 1]] * 7 + [[0, 2]] * 3 + [[2, 0]] * 38)
    )

    for rater in ("curator", "a"):
        give(rater, range(40, 90), range(40, 100), "doubt")
    assert camit.summarise_verdicts("ds").results[0] == audit


def test_a_pass_never_replaces_a_correction(dataset, sql):
    give("a", [1], [1], "doubt", "bus")
    for rater in "abc":
        give(rater, [], range(1, 7), "cell")
    assert sql("SELECT label, disputed FROM boxes WHERE id = 1") == [("bus", 1)]


def suggest(**by_box):
    with open_catalog("ds", write=True) as catalog:
        rows = [Suggestion(int(box[1:]), name, 0.5, "a model") for box, name in by_box.items()]
        suggestions.store(catalog, rows)
        settle_all(catalog)
        catalog.commit()


def test_a_suggestion_that_was_ruled_wrong_returns_with_another(dataset, sql):
    sql("UPDATE boxes SET given = NULL WHERE id = 1")
    for name in ("van", "bus", "taxi"):
        suggest(b1=name)
        assert [card.parts[0].label for card in Crops(dataset).cards("a", "suggest", 0)] == [name]
        assert sql(
            "SELECT suggested, label, place IS NULL FROM suggestions, boxes WHERE id = box"
        ) == [(name, None, 0)]
        give("a", [], [1], "suggest")
        give("b", [1], [1], "suggest")
        give("c", [1], [1], "dispute")


def test_verdicts_follow_a_renamed_class_and_not_a_corrected_photo(dataset, manifest, sql):
    saloon, van = (
        sql(f"SELECT id FROM boxes WHERE label = 'synthetic {n}'") for n in ("saloon", "van")
    )
    camit.give_verdicts(
        "ds", {van[0]: None, van[1]: "bus", saloon[0]: "synthetic van", saloon[1]: None}
    )
    text = manifest.read_text().replace(",synthetic van,", ",Van,")
    manifest.write_text(text.replace("2013/1.png,synthetic saloon", "2013/1.png,synthetic mini"))
    camit.import_photos("ds", manifest)
    fates = {
        row["box"]: (row["label"], row["dropped"]) for row in camit.read_rows("ds", dropped=True)
    }
    assert [fates[box] for box in (*van[:3], *saloon[:2])] == [
        ("Van", "review"),
        ("bus", None),
        ("Van", None),
        ("Van", None),
        ("synthetic mini", None),
    ]
    assert camit.summarise_verdicts("ds").results[1]["boxes"] == 3
