-- What runs produced. A `train` or `score` run has one row in `results`; a sweep's run has one for each k_min.

-- A run whose `target` is 'value' has only ccc, pearson and rmse. Release 0.1.0 stored no target, and had only levels.
CREATE VIEW results AS
SELECT run_id, dataset, dimension, system, k_min, k_max, wa, ua, majority_wa, ccc, units, confusion,
    command, call_id, finished, fingerprint, options, warnings,
    coalesce(target, 'level') AS target, macro_f1, sequence_wa, sequence_ua, pearson, rmse
FROM stored_results;

-- Held-out units. `level` and `value` are the truth that was scored, NULL where unlabelled.
-- A run on values has no level, predicted or probabilities.
CREATE VIEW predictions AS
SELECT run_id, dataset, sequence, subject, unit, dimension, system, fold, level, predicted,
    probabilities, expected_value, value
FROM stored_predictions;

-- Each subject's confusion counts, for sweeps too, which keep no predictions. A run on values has none.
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
-- Runs on values have ccc, pearson and rmse instead, from the moments that `affstore.models.agreement` defines.
-- As there, a variance below 1e-24 times the squared mean is rounding error, and leaves a ratio undefined.
CREATE VIEW subject_scores AS
WITH recalls AS (
    SELECT * EXCLUDE (predicted, count), sum(count) AS units, sum(count) FILTER (predicted = level) AS hits
    FROM subject_confusions GROUP BY ALL
), moments AS (
    SELECT * EXCLUDE m, m[1]::BIGINT AS units, m[2] AS mean, m[3] AS predicted_mean,
        m[4] AS variance, m[5] AS predicted_variance, m[6] AS covariance,
        m[4] + m[5] + (m[2] - m[3]) ^ 2 AS spread
    FROM (
        SELECT run_id, dataset, dimension, system, k_min, k_max,
            unnest(subjects) AS subject, unnest(subject_moments) AS m
        FROM stored_results WHERE target = 'value'
    )
)
SELECT run_id, dataset, dimension, system, k_min, k_max, subject,
    sum(hits) / sum(units) AS wa, avg(hits / units) AS ua, sum(units)::BIGINT AS units, count(*) AS levels
FROM recalls
WHERE units > 0
GROUP BY ALL
UNION ALL BY NAME
SELECT run_id, dataset, dimension, system, k_min, k_max, subject, units,
    CASE WHEN spread > 1e-24 * mean ^ 2 THEN 2 * covariance / spread END AS ccc,
    CASE WHEN variance > 1e-24 * mean ^ 2 AND predicted_variance > 1e-24 * predicted_mean ^ 2
        THEN covariance / sqrt(variance * predicted_variance) END AS pearson,
    sqrt(greatest(spread - 2 * covariance, 0)) AS rmse
FROM moments;
