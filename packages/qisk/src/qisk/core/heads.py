"""The predictors whose scores the combiner weighs, and the kinds of feature that they read.

A row's scores are an array (H, K), with a line for each head and a column for each class.
"""

HEADS = (
    *("class shares", "long memory", "categories", "boosted trees", "forest", "recent rows"),
    *("linear", "label order", "earlier categories", "earlier recent rows", "earlier linear"),
)
SHARES, LONG, CATEGORIES, BOOSTED, FOREST, RECENT, LINEAR, ORDER = range(8)
# Three heads learn with each label, and also score a row as they would have some time before.
EARLIER_CATEGORIES, EARLIER_RECENT, EARLIER_LINEAR = range(8, len(HEADS))

# A NUMBER_OR_CODE is a number that also counts as a category while its values are whole.
# A CATEGORY and a WORD hold hash codes, and a word counts the same in whichever column it lies.
NUMBER, NUMBER_OR_CODE, CATEGORY, WORD = range(4)
NO_CHOICE = -1
# A row is fresh if at most this many rows lie between it and the newest whose label was learned.
FRESH_ROWS = 10
