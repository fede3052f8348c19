from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from shiftkit.review.log import Entry, decide

ENTRIES = st.lists(
    st.one_of(
        st.tuples(
            st.sampled_from("abcd"), st.just("verdict"), st.sampled_from(["van", "bus", None])
        ),
        st.tuples(st.sampled_from("abcd"), st.just("pass"), st.just("van")),
    ).map(lambda row: Entry("1", row[0], row[1], "van", row[2])),
    max_size=8,
)


@given(ENTRIES)
def test_the_majority_of_the_latest_verdicts_decides(entries):
    verdicts = {e.rater: e.label for e in entries if e.kind == "verdict"}
    words = {e.rater: e.label for e in entries if e.kind == "pass"} | verdicts
    outcome = decide(entries, "van")
    assert outcome.disputed == (len(set(words.values())) > 1)
    for label, count in Counter((verdicts or words).values()).items():
        if 2 * count > len(verdicts or words) and label:
            assert outcome.label == label
    assert (outcome.label == "van") == (2 * list(verdicts.values()).count("van") >= len(verdicts))


@given(ENTRIES, ENTRIES)
def test_what_is_undone_or_withdrawn_leaves_no_trace(entries, later):
    step = [entry._replace(step="s") for entry in later]
    undone = [*entries, *step, Entry("1", "a", "undo", step="s")]
    assert decide(undone, "van") == decide(entries, "van")
    others = [entry for entry in entries if entry.rater != "a"]
    assert decide([*entries, Entry("1", "a", "withdrawal")], "van") == decide(others, "van")
