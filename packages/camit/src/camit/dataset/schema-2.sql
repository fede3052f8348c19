-- Version 2: full dates, photos known by content, suggestions, and verdicts that keep their history.

ALTER TABLE photos ADD COLUMN date TEXT;     -- YYYY-MM-DD or YYYY-MM, in `year`; NULL if unknown
ALTER TABLE photos ADD COLUMN digest BLOB;   -- of a local file, to find it again after a move

CREATE INDEX copies ON photos (twin) WHERE twin IS NOT NULL;

-- Version 1 took the year from one of these two.
UPDATE photos SET date = date(substr(taken, 1, 10))
WHERE substr(taken, 1, 5) = year || '-'
  AND NOT EXISTS (
      SELECT 1 FROM stages WHERE name = 'collect' AND json_extract(settings, '$.time') = 'uploaded'
  );
UPDATE photos SET date = date(substr(uploaded, 1, 10))
WHERE date IS NULL AND substr(uploaded, 1, 5) = year || '-';

ALTER TABLE boxes ADD COLUMN accepted TEXT;     -- a suggestion that was accepted in bulk,
ALTER TABLE boxes ADD COLUMN accepted_by TEXT;  -- and the model and audit behind that
ALTER TABLE boxes ADD COLUMN outside INTEGER;   -- raters say that it is of none of the classes
ALTER TABLE boxes ADD COLUMN disputed INTEGER;  -- raters disagree, and someone should settle it
ALTER TABLE boxes DROP COLUMN labelled_by;
ALTER TABLE boxes DROP COLUMN label;
ALTER TABLE boxes ADD COLUMN label TEXT AS (coalesce(corrected, given, agreed, accepted));
ALTER TABLE boxes ADD COLUMN labelled_by TEXT AS (CASE
    WHEN corrected IS NOT NULL THEN raters
    WHEN given IS NOT NULL THEN coalesce(given_by, 'import')
    ELSE coalesce(agreed_by, accepted_by) END);
CREATE INDEX disputes ON boxes (id) WHERE disputed;

-- What a model takes a box for. It is no label until a rater confirms it or it is accepted.
CREATE TABLE suggestions (
    box INTEGER PRIMARY KEY REFERENCES boxes,
    suggested TEXT NOT NULL,    -- a class, or 'none of these'
    confidence REAL NOT NULL,
    model TEXT NOT NULL,
    place INTEGER,              -- in the review's queue; NULL if it had a verdict already
    offer TEXT CHECK (offer IN ('sample', 'rest'))  -- it waits to be accepted, after an audit
);

-- The suggestions that raters flagged, which are not made again.
CREATE TABLE ruled_out (
    box INTEGER NOT NULL REFERENCES boxes,
    class TEXT NOT NULL,
    PRIMARY KEY (box, class)
) WITHOUT ROWID;

-- 0 for a box that was only passed with its page, which is weaker evidence.
ALTER TABLE verdicts ADD COLUMN deliberate INTEGER NOT NULL DEFAULT 0;
UPDATE verdicts SET deliberate = 1 WHERE NOT correct OR queue IS NULL;
-- 1 if `shown` was a suggestion. To find it right is then to give it as the label.
ALTER TABLE verdicts ADD COLUMN of_suggestion INTEGER NOT NULL DEFAULT 0;

-- `correct` as it was in the random audit, which is blind. A later look elsewhere leaves it.
ALTER TABLE verdicts ADD COLUMN audited INTEGER;
UPDATE verdicts SET audited = correct WHERE queue = 'audit';

-- The verdict that settles a dispute. It leaves the raters' own as they were.
CREATE TABLE rulings (
    box INTEGER PRIMARY KEY REFERENCES boxes,
    rater TEXT NOT NULL,
    shown TEXT NOT NULL,
    correct INTEGER NOT NULL,
    correction TEXT
);

-- Every verdict and ruling that was ever written or taken back. A row's id is that write's version.
CREATE TABLE verdict_log (
    id INTEGER PRIMARY KEY,
    box INTEGER NOT NULL REFERENCES boxes,
    rater TEXT NOT NULL,
    shown TEXT NOT NULL,
    correct INTEGER,            -- NULL: taken back
    correction TEXT,
    queue TEXT,                 -- 'dispute' for a ruling
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX verdict_log_by_box ON verdict_log (box);
