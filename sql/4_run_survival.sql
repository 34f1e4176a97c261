-- How long label runs last, beside what a first-order chain implies.

-- `survival` is the share of label runs that outlast `length` units, and `geometric` is the chain's p(i|i) ^ length.
-- A label run that a gap or the sequence's end cuts short counts only for as long as it was seen (Kaplan-Meier),
-- or short sequences would make even a true chain look wrong. `at_risk` is how many label runs a row rests on.
CREATE VIEW run_survival AS
WITH changes AS (
    SELECT dataset, sequence, dimension, start_unit AS unit FROM label_runs WHERE previous_level IS NOT NULL
), seen AS (
    SELECT r.dataset, r.dimension, r.level, r.length - (c.unit IS NULL)::INT AS length,
        count(*) AS runs, count(c.unit) AS ended
    FROM label_runs r LEFT JOIN changes c
        ON (r.dataset, r.sequence, r.dimension, r.start_unit + r.length) = (c.dataset, c.sequence, c.dimension, c.unit)
    GROUP BY ALL
), risks AS (
    SELECT *, (sum(runs) OVER (PARTITION BY dataset, dimension, level ORDER BY length DESC))::BIGINT AS at_risk
    FROM seen WHERE length > 0
), stays AS (
    SELECT dataset, dimension, from_level AS level, probability AS stay FROM label_transitions WHERE to_level = from_level
)
SELECT dataset, dimension, level, length, at_risk, coalesce(stay, 0) AS stay,
    product(1 - ended / at_risk) OVER (PARTITION BY dataset, dimension, level ORDER BY length) AS survival,
    coalesce(stay, 0) ^ length AS geometric
FROM risks LEFT JOIN stays USING (dataset, dimension, level)
ORDER BY ALL;

-- The largest gap between the two curves, from 0 to 1, over the lengths that at least 10 label runs reach.
-- The observed curve is a staircase, so the gap is measured on both sides of each step.
CREATE VIEW geometric_distance AS
SELECT dataset, dimension, level,
    max(greatest(abs(survival - geometric), abs(earlier - stay ^ (length - 1)))) AS distance
FROM (
    SELECT *, lag(survival, 1, 1.0) OVER (PARTITION BY dataset, dimension, level ORDER BY length) AS earlier
    FROM run_survival
)
WHERE at_risk >= 10
GROUP BY ALL
ORDER BY ALL;
