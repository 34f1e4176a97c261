-- What runs produced. A `train` or `score` run has one row in `results`; a sweep's run has one for each k_min.

CREATE VIEW results AS
SELECT run_id, dataset, dimension, system, k_min, k_max, wa, ua, majority_wa, ccc, units, confusion,
    command, call_id, finished, fingerprint, options, warnings
FROM stored_results;

-- Held-out units. `level` is the truth that was scored, NULL where unlabelled.
CREATE VIEW predictions AS
SELECT run_id, dataset, sequence, subject, unit, dimension, system, fold, level, predicted,
    probabilities, expected_value
FROM stored_predictions;

-- Each subject's confusion counts, for sweeps too, which keep no predictions.
CREATE VIEW subject_confusions AS
SELECT * EXCLUDE counts, generate_subscripts(counts, 1) - 1 AS predicted, unnest(counts) AS count
FROM (
    SELECT * EXCLUDE matrix, generate_subscripts(matrix, 1) - 1 AS level, unnest(matrix) AS counts
    FROM (
        SELECT run_id, dataset, dimension, system, k_min, k_max,
            unnest(subjects) AS subject, unnest(subject_confusions) AS matrix
        FROM stored_results
    )
);

-- A subject's UA is over the levels that the subject shows; `levels` counts them.
CREATE VIEW subject_scores AS
SELECT run_id, dataset, dimension, system, k_min, k_max, subject,
    sum(hits) / sum(units) AS wa, avg(hits / units) AS ua, sum(units)::BIGINT AS units, count(*) AS levels
FROM (
    SELECT * EXCLUDE (predicted, count), sum(count) AS units, sum(count) FILTER (predicted = level) AS hits
    FROM subject_confusions GROUP BY ALL
)
WHERE units > 0
GROUP BY ALL;
