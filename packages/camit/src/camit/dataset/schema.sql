-- Version 1 of the catalogue. Stages store what they measured; `dropped` and `reason` follow from
-- that and from the thresholds (see rules.py), so no row is ever deleted.

CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,  -- relative inside the data set's folder, so that it can move
    year INTEGER NOT NULL,
    "group" TEXT,               -- photos of one car or one owner, which a split keeps together
    url TEXT,
    owner TEXT,
    licence TEXT,
    title TEXT,
    tags TEXT,
    taken TEXT,
    uploaded TEXT,
    width INTEGER,              -- of the rendition that boxes and faces are measured in
    height INTEGER,
    fetch TEXT CHECK (fetch IN ('wanted', 'done', 'retry', 'gone', 'refused')),  -- NULL: local
    fetch_problem TEXT,
    failed_at TEXT,             -- the stage that could not use the photo, and why
    failure TEXT,
    twin INTEGER REFERENCES photos,  -- the photo that this one is a copy of
    vehicles INTEGER,           -- how many boxes the detector gave; NULL before it has run
    faces TEXT,                 -- JSON, [[x1, y1, x2, y2, score], ...]; NULL before the search
    outlined INTEGER,           -- it has imported boxes, which take the place of any other
    held_out INTEGER,           -- it shares a group or a copy with a test box
    dropped TEXT,               -- the stage that drops it; NULL if it is kept
    reason TEXT
);
CREATE INDEX photos_by_url ON photos (url) WHERE url IS NOT NULL;

CREATE TABLE boxes (
    id INTEGER PRIMARY KEY,
    photo INTEGER NOT NULL REFERENCES photos,
    -- main: the whole photo, and after detection its chief vehicle, which inherits the label.
    origin TEXT NOT NULL CHECK (origin IN ('main', 'imported', 'detected', 'replaced')),
    x1 REAL, y1 REAL, x2 REAL, y2 REAL,
    kind TEXT,                  -- the detector's class and score
    score REAL,
    content REAL,               -- how likely it is an interior, a close-up or a toy, and which
    content_kind TEXT,
    occlusion REAL,             -- the containment ratio
    given TEXT,                 -- an imported label, and its source
    given_by TEXT,
    proposed TEXT,              -- the first teacher's label, if its class and cell are large enough
    agreed TEXT,                -- the consensus, and the models that gave it
    agreed_by TEXT,
    corrected TEXT,             -- the raters' label
    rejected TEXT,              -- the label that most raters flagged, if they gave no other
    raters TEXT,
    label TEXT AS (coalesce(corrected, given, agreed)),
    labelled_by TEXT AS (CASE
        WHEN corrected IS NOT NULL THEN raters
        WHEN given IS NOT NULL THEN coalesce(given_by, 'import')
        ELSE agreed_by END),
    split TEXT CHECK (split IN ('train', 'test')),
    dropped TEXT,
    reason TEXT
);
CREATE INDEX boxes_by_photo ON boxes (photo);

CREATE TABLE signatures (
    photo INTEGER PRIMARY KEY REFERENCES photos,
    sketch BLOB NOT NULL,       -- a small copy of the pixels
    embedding BLOB              -- unit length, float16
);

CREATE INDEX embedded ON signatures (photo) WHERE embedding IS NOT NULL;

-- A photo and an earlier one that is near it in embedding.
CREATE TABLE pairs (
    photo INTEGER NOT NULL REFERENCES photos,
    earlier INTEGER NOT NULL REFERENCES photos,
    similarity REAL NOT NULL,
    difference REAL NOT NULL,
    PRIMARY KEY (photo, earlier)
) WITHOUT ROWID;

-- What a vision-language model said, word for word. `answer` is NULL if that cannot be parsed.
CREATE TABLE replies (
    box INTEGER NOT NULL REFERENCES boxes,
    role TEXT NOT NULL,         -- content, first or second
    model TEXT NOT NULL,
    text TEXT NOT NULL,
    answer TEXT,
    cost REAL NOT NULL
);
CREATE INDEX replies_by_box ON replies (box, role);

-- Requests that were sent to a Batch API. `remote` is NULL until the service has confirmed it.
CREATE TABLE batches (
    id TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    boxes TEXT NOT NULL,        -- JSON
    remote TEXT,
    closed INTEGER NOT NULL DEFAULT 0
);

-- The label that each teacher and student gives a box, on the class list.
CREATE TABLE votes (
    box INTEGER NOT NULL REFERENCES boxes,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    label TEXT,
    confidence REAL,
    PRIMARY KEY (box, role)
) WITHOUT ROWID;

-- A box that a rater has not seen has no row.
CREATE TABLE verdicts (
    rater TEXT NOT NULL,
    box INTEGER NOT NULL REFERENCES boxes,
    shown TEXT NOT NULL,        -- the label that was judged
    correct INTEGER NOT NULL,
    correction TEXT,
    queue TEXT,                 -- cell, audit or doubt, once the rater has finished its page
    PRIMARY KEY (box, rater)
) WITHOUT ROWID;
CREATE INDEX verdicts_by_rater ON verdicts (rater);

CREATE TABLE stages (
    name TEXT PRIMARY KEY,
    settings TEXT NOT NULL,     -- JSON: what its stored results were made with
    seconds REAL NOT NULL DEFAULT 0
);

-- Small JSON values: the thresholds in force, the searches that are finished, and the like.
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
