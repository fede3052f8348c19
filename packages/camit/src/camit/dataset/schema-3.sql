-- Version 3: verdicts are one log, from which nothing is removed. See shiftkit/review/log.py.

CREATE TABLE log (
    id INTEGER PRIMARY KEY,
    box INTEGER NOT NULL REFERENCES boxes,
    rater TEXT NOT NULL,
    kind TEXT NOT NULL,
    shown TEXT NOT NULL,
    label TEXT,
    queue TEXT NOT NULL DEFAULT '',
    step TEXT NOT NULL DEFAULT '',
    -- 1 if `shown` was a suggestion. To find it right is then to give it as the label.
    of_suggestion INTEGER NOT NULL DEFAULT 0,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX log_by_box ON log (box);
CREATE INDEX log_by_rater ON log (rater);
CREATE INDEX undone ON log (step) WHERE kind = 'undo';

ALTER TABLE boxes ADD COLUMN judged INTEGER;   -- a rater has spoken of what it is shown as,
ALTER TABLE boxes ADD COLUMN vouched INTEGER;  -- and has given it a class, that or another

-- Version 2's history stays on record, as one step that is undone.
INSERT INTO log (box, rater, kind, shown, label, queue, step, time)
SELECT box, rater, CASE WHEN correct IS NULL THEN 'withdrawal' WHEN queue = 'dispute' THEN 'ruling'
    ELSE 'verdict' END, shown, iif(correct, shown, correction), coalesce(queue, ''), 'history', time
FROM verdict_log ORDER BY id;
INSERT INTO log (box, rater, kind, shown, step)
SELECT DISTINCT box, '', 'undo', '', 'history' FROM verdict_log;

-- What a rater found in the audit, which a later look elsewhere does not change.
INSERT INTO log (box, rater, kind, shown) SELECT box, rater, 'verdict', shown FROM verdicts WHERE audited = 0;
INSERT INTO log (box, rater, kind, shown, label, queue)
SELECT box, rater, 'pass', shown, shown, 'audit' FROM verdicts WHERE audited IS NOT NULL;
INSERT INTO log (box, rater, kind, shown) SELECT box, rater, 'withdrawal', shown FROM verdicts WHERE audited = 0;

INSERT INTO log (box, rater, kind, shown, label, of_suggestion)
SELECT box, rater, 'verdict', shown, iif(correct, shown, correction), of_suggestion
FROM verdicts WHERE deliberate;
INSERT INTO log (box, rater, kind, shown, label, queue, of_suggestion)
SELECT box, rater, 'pass', shown, iif(correct, shown, correction),
    iif(queue = 'audit', '', coalesce(queue, '')), of_suggestion
FROM verdicts WHERE NOT deliberate OR queue = 'cell';
INSERT INTO log (box, rater, kind, shown, label, queue)
SELECT box, rater, 'ruling', shown, iif(correct, shown, correction), 'dispute' FROM rulings;

DROP TABLE verdicts;
DROP TABLE rulings;
DROP TABLE verdict_log;

-- Passes weighed a half before. `verdicts.keep_earlier_decisions` acts on this note.
INSERT INTO notes SELECT 'earlier decisions', 'true' FROM log LIMIT 1;
