import csv
import gzip
import io
import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qisk import QISKClassifier, metrics
from qisk.run import job
from qisk.served.tally import Tally
from qisk.storage.file import load
from qisk.table.session import Session

HEADER = "when,shop,sum,class"


def table(count=900):
    rng, lines = np.random.default_rng(0), []
    for i in range(count):
        shop, amount = rng.choice(["north", "web"]), round(rng.normal(), 3)
        when = datetime(2024, 1, 1) + timedelta(hours=i)
        label = "Up" if (shop == "web") != (amount > 0) else "-1"
        lines.append(f"{when:%Y-%m-%d %H:%M},{shop},{amount},{label}")
    return lines


@pytest.fixture
def run(command):
    def go(lines, *options, header=HEADER, status=0):
        Path("in.csv").write_text("\n".join([header, *lines]) + "\n")
        go.printed = command("qisk", "run", "in.csv", "--out", "out.csv", *options, status=status)
        return list(csv.reader(Path("out.csv").read_text().splitlines()))

    return go


@pytest.mark.parametrize("method", ["qisk", "qisk-fast", "qisk-paper"])
@pytest.mark.slow
def test_one_prediction_a_row_spelled_as_in_the_input(run, method):
    lines = table()
    header, *rows = run(
        lines, "--method", method, "--drop", "WHEN", "--json", "o.json", "--report", "r.html"
    )
    assert (header, rows[0], len(rows)) == (
        ["row", "prediction", "probability"],
        ["1", "", ""],
        900,
    )
    truth, predicted = [line.rpartition(",")[2] for line in lines[1:]], [row[1] for row in rows[1:]]
    ours, baseline = json.loads(Path("o.json").read_text())["results"]
    assert ours["mean_accuracy"] == pytest.approx(metrics.accuracy(truth, predicted))
    assert ours["macro_f1"] == pytest.approx(metrics.macro_f1(truth, predicted))
    worst = metrics.worst_window(truth[200:], predicted[200:], score=metrics.balanced_accuracy)
    assert ours["worst_balanced_accuracy"] == pytest.approx(worst)
    assert ours["mean_accuracy"] > 0.8 > 0.6 > baseline["mean_accuracy"]
    assert "Categories: shop" in run.printed.err


def test_a_european_spreadsheet_reads_like_the_clean_file(run):
    def european(line):
        when, rest = line.split(",", 1)
        return f"{datetime.fromisoformat(when):%d/%m/%Y %H:%M};" + rest.replace(",", ";").replace(
            ".", ","
        )

    clean = run(table())
    assert run(map(european, table()), header="\ufeffSales 2024;;;\n\nWhen;Shop;Sum;Class") == clean
    assert "ambiguous and were read as date-dmy" in run.printed.err


def test_packed_json_lines_on_stdin(run, command, monkeypatch):
    clean = run(table(300))
    records = (dict(zip(HEADER.split(","), line.split(","), strict=True)) for line in table(300))
    packed = gzip.compress("\n".join(map(json.dumps, records)).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    command("qisk", "run", "-", "--out", "piped.csv")
    assert list(csv.reader(Path("piped.csv").read_text().splitlines())) == clean


def test_odd_rows_are_reported_and_keep_their_place(run):
    lines = table(400)
    lines[300], lines[310], lines[320] = (
        "only,three,cells",
        "2024-02-01,web,oops,Up",
        "2024-02-01,web,1,?",
    )
    rows = run([f"{i},{line}" for i, line in enumerate(lines)], header=f"id,{HEADER}")
    assert (len(rows), rows[301], rows[321][1]) == (401, ["301", "", ""], "-1")
    for message in ("line 302: expected 5 cells", "line 312: 'oops'", "'id' looks like an id"):
        assert message in run.printed.err


def test_labels_in_batches_stay_hidden_until_the_batch_ends(run):
    lines = table(600)
    flipped = lines[:300] + [line.rpartition(",")[0] + ",Up" for line in lines[300:]]
    first, second = (run(each, "--label-batch", 150) for each in (lines, flipped))
    assert (first[150][1], first[:451]) == ("", second[:451])
    assert first[451:] != second[451:]


@pytest.mark.parametrize("batch", [1, 70])
@pytest.mark.slow
def test_a_grown_file_and_a_next_part_go_on_as_an_unbroken_run(run, batch):
    lines, options = table(), ["--label-batch", batch, "--state", "s.npz"]
    whole = run(lines, "--label-batch", batch)
    run(lines[:333], *options)
    assert run(lines[:650], *options) == whole[:651]
    assert [row[1:] for row in run(lines[650:], *options)[1:]] == [row[1:] for row in whole[651:]]


@pytest.mark.parametrize("how", ["ctrl-c", "crash"])
@pytest.mark.slow
def test_a_stopped_run_resumes(run, monkeypatch, how):
    whole, calls, step = run(table()), [], Session.take

    def stopping(self, *args):
        calls.append(1)
        if len(calls) == 3 and how == "crash":
            with Path("out.csv").open("a") as file:
                file.write("401,half a li")
            raise OSError("the power went")
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return step(self, *args)

    monkeypatch.setattr(job, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Session, "take", stopping)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    run(table(), "--state", "s.npz", status=2 if how == "crash" else 130)
    signal.signal(signal.SIGINT, before)
    assert run(table(), "--state", "s.npz") == whole
    assert len(calls) == 5 + (how == "crash")


def test_a_saved_model_predicts_a_file_with_no_labels(run):
    lines = table()
    run(lines[:800], "--state", "s.npz")
    parts = [line.rpartition(",") for line in lines[800:]]
    rows = run([part[0] for part in parts], "--state", "s.npz", header="when,shop,sum")
    assert metrics.accuracy([part[2] for part in parts], [row[1] for row in rows[1:]]) > 0.9


def test_bad_input(run, refused):
    lines = table(400)
    run(lines, "--state", "s.npz")
    for options, message in [
        (["--target", "kind"], "Its columns are: when"),
        (["--target", "sum"], "does not look like a class"),
        (["--type", "sum=colour"], "Choose from: number"),
        (["--out", "in.csv"], "an input"),
        (["--state", "s.npz", "--method", "qisk-fast"], "made with --method qisk"),
        (["--state", "out.csv"], "not an .npz"),
        (["--device", "tpu"], "cannot run on"),
    ]:
        assert message in refused("qisk", "run", "in.csv", *options)
    Path("in.csv").write_text("\n".join([HEADER, *lines[:300], *lines[301:]]))
    assert "have changed" in refused("qisk", "run", "in.csv", "--state", "s.npz")


@pytest.mark.slow
def test_the_curve_stays_small_and_keeps_its_mean():
    tally = Tally()
    for i in range(480_000):
        tally.add("a", ["a" if i % 4 else "b", "a", None])
    assert len(tally.curve) == 600
    assert np.array(tally.curve)[:, 1:] == pytest.approx(np.tile([0.75, 1, 0], (600, 1)))


@pytest.mark.data
def test_real_streams(command, data):
    for name, rows, least in (("elec.arff", 45_312, 0.92), ("powersupply.arff", 29_928, 0.9)):
        command("qisk", "run", data / "streams" / name, "--method", "qisk-fast", "--json", "o.json")
        document = json.loads(Path("o.json").read_text())
        assert (document["rows"], document["malformed_lines"]) == (rows, [])
        assert document["results"][0]["mean_accuracy"] > least


@pytest.mark.slow
def test_a_file_is_known_again_after_others_and_after_a_half_written_line(run):
    lines = table()
    whole = run(lines)
    run([*lines[:499], lines[499] + ","], "--state", "s.npz")
    unlabelled = [line.rpartition(",")[0] for line in table(1000)[900:]]
    run(unlabelled, "--state", "s.npz", "--out", "other.csv", header="when,shop,sum")
    assert run(lines, "--state", "s.npz") == whole
    run(lines[:50], "--state", "cut.npz")
    assert len(run([*lines[:49], lines[49] + "x", *lines[50:]], "--state", "cut.npz")) == 901


def test_a_column_that_starts_empty_is_used_when_it_fills(run):
    lines = [line.replace(",web,", ",,").replace(",north,", ",,") for line in table(250)] + table()[
        250:
    ]
    rows = run(lines, "--drop", "when")
    truth = [line.rpartition(",")[2] for line in lines[-200:]]
    assert metrics.accuracy(truth, [row[1] for row in rows[-200:]]) > 0.85


def test_an_unclosed_quote_costs_one_row(run):
    lines = table(400)
    lines[300] = lines[300].replace(",", ',"', 1)
    rows = run(lines)
    assert (len(rows), [row[0] for row in rows[2:] if not row[1]]) == (401, ["301"])


def test_an_ambiguous_decimal_mark_is_pointed_out(run):
    lines = [f"{i % 9 + 1}.250;{i % 2}" for i in range(30)]
    run(lines, header="a;class")
    assert "1.250 was read as 1250" in run.printed.err
    run(lines, "--decimal", ".", header="a;class")
    assert "was read as" not in run.printed.err


@pytest.mark.slow
def test_an_idle_pipe_gets_its_rows_answered_and_ctrl_c_saves():
    start = "import signal as s, qisk.cli; s.signal(2, s.default_int_handler); qisk.cli.main()"
    command = [sys.executable, "-c", start, "run", "-", "--out", "/dev/stdout", "--state", "s.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        print(HEADER, *table(250), sep="\n", file=run.stdin, flush=True)
        assert [run.stdout.readline() for _ in range(251)][-1].startswith("250,")
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 130
    assert Session.of(load(Path("s.npz"))).source.rows == 250


@pytest.mark.parametrize(
    ("spellings", "options", "classes", "message"),
    [
        (["NA", "EU"], [], ["NA", "EU"], "'NA' is read as a class"),
        (["NA", "EU", "AS"], ["--missing", "NA"], ["EU", "AS"], ""),
        (["yes", "no", "NA", "-"], [], ["yes", "no"], "'-' is read as a gap"),
        (["yes", "no", "NA"], ["--missing", ""], ["yes", "no", "NA"], ""),
        (["+", "-"], [], ["+", "-"], ""),
        (["+1", "1", "1.0e+00", "-1"], [], ["+1", "-1"], ""),
        (["high", "high."], [], ["high", "high."], "'high' and 'high.' count as two"),
    ],
)
def test_what_is_a_class(run, spellings, options, classes, message):
    lines = [f"{i},{label}" for i, label in enumerate(spellings)] * 8
    run(lines, "--state", "s.npz", *options, header="x,label")
    assert Session.of(load(Path("s.npz"))).spellings == classes
    assert message in run.printed.err


@pytest.mark.parametrize(
    "spell",
    [
        lambda when: f"{when.timestamp():.0f}",
        lambda when: f"{1000 * when.timestamp():.0f}",
        lambda when: f"{when:%Y%m%d%H%M}",
        lambda when: f"{25_569 + when.timestamp() / 86_400:.8f}",  # a spreadsheet's days
    ],
)
def test_times_as_numbers_read_like_times_as_text(run, spell):
    def respell(line):
        when, rest = line.split(",", 1)
        return f"{spell(datetime.fromisoformat(when).replace(tzinfo=UTC))},{rest}"

    assert run(map(respell, table(120)), header="date,shop,sum,class") == run(table(120))


def test_an_encoding_is_named_and_a_repeated_target_is_refused(command, refused):
    Path("in.csv").write_bytes(("x,label\n" + "1,正常\n2,異常\n" * 9).encode("shift_jis"))
    printed = command("qisk", "run", "in.csv", "--encoding", "shift_jis", "--out", "-").out
    assert printed.splitlines()[-1].startswith("18,異常,")
    Path("in.csv").write_text("x,kind,kind\n1,a,a\n2,b,b\n")
    assert "two columns" in refused("qisk", "run", "in.csv")


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_nested_objects_read_like_flat_columns(run, command, name):
    clean = run(table(150), "--drop", "when")
    cells = (line.split(",") for line in table(150))
    frame = pd.DataFrame(
        {"order": {"shop": shop, "paid": {"sum": float(amount)}}, "tags": [1], "class": label}
        for _, shop, amount, label in cells
    )
    frame.to_json("in.jsonl", orient="records", lines=True)
    frame.to_parquet("in.parquet")
    printed = command("qisk", "run", name, "--drop", "tags", "--out", "-", "--state", "s.npz")
    assert list(csv.reader(printed.out.splitlines())) == clean
    assert "Numbers: order.paid.sum" in printed.err
    model = QISKClassifier.load("s.npz")
    orders = [{"order": {"shop": "web", "paid": {"sum": amount}}} for amount in (-1, 1)]
    assert [model.predict_one(x) for x in orders] == ["Up", -1]


def test_predictions_replace_only_predictions(run, command, refused):
    run(table(30), "--state", "s.npz", "--json", "o.json")
    Path("orders.jsonl").write_text('{"sum": 3, "class": "Up"}\n')
    Path("orders.csv").write_text("sum,class\n3,Up\n")
    for name in ("s.npz", "o.json", "orders.jsonl", "orders.csv"):
        before = Path(name).read_bytes()
        assert "not a file of predictions" in refused("qisk", "run", "in.csv", "--out", name)
        assert Path(name).read_bytes() == before
    assert "not the JSON" in refused("qisk", "run", "in.csv", "--json", "s.npz")
    for name in ("out.csv", "out.jsonl", "out.jsonl"):
        command("qisk", "run", "in.csv", "--out", name)
