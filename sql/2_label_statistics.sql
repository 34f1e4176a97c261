-- Label statistics. Each is a macro over a scope ('dataset', 'subject', 'sequence' or 'split'),
-- whose column `part` names the subject, sequence or split, and a view for the whole dataset.
-- Floating-point sums are ordered, so that the same data always gives the same last digit.

CREATE MACRO parts(scope) AS TABLE
SELECT dataset, sequence, CASE scope
    WHEN 'dataset' THEN dataset
    WHEN 'subject' THEN subject
    WHEN 'sequence' THEN sequence
    WHEN 'split' THEN split
    ELSE error('The scope must be dataset, subject, sequence or split.')
END AS part
FROM sequences;

-- The units that do not just repeat the level before them. Labels change slowly, so these are few,
-- and every statistic follows from them.
CREATE VIEW label_breaks AS
SELECT dataset, sequence, dimension, unit, level, previous_level FROM label_rows WHERE NOT repeats;

-- A label run lasts from a labelled break to the next break, or to the end of the sequence.
-- `previous_level` is the level that it follows, and NULL after a gap.
CREATE VIEW label_runs AS
SELECT dataset, sequence, subject, split, dimension, level, unit AS start_unit,
    coalesce(next_break, units) - unit AS length, previous_level
FROM (
    SELECT *, lead(unit) OVER (PARTITION BY dataset, sequence, dimension ORDER BY unit) AS next_break
    FROM label_breaks
) JOIN sequences USING (dataset, sequence)
WHERE level IS NOT NULL;

-- Labelled units by level, and by the level before where they end a pair. A label run's first unit
-- follows another level or none, and the rest follow its own.
CREATE MACRO label_counts(scope) AS TABLE
SELECT dataset, dimension, part, previous_level, level, sum(units)::BIGINT AS units
FROM (
    SELECT dataset, dimension, part, level,
        unnest([previous_level, level]) AS previous_level, unnest([count(*), sum(length - 1)]) AS units
    FROM label_runs JOIN parts(scope) USING (dataset, sequence)
    GROUP BY dataset, dimension, part, level, previous_level
)
WHERE units > 0
GROUP BY ALL;

-- Those counts with p(j|i), unsmoothed, and with p(i), the share of labelled units, for both of their levels.
CREATE MACRO label_probabilities(scope) AS TABLE
WITH counts AS MATERIALIZED (
    SELECT *,
        CASE WHEN previous_level IS NOT NULL
            THEN units / sum(units) OVER (PARTITION BY dataset, dimension, part, previous_level) END AS probability,
        sum(units) OVER (PARTITION BY dataset, dimension, part, level)
            / sum(units) OVER (PARTITION BY dataset, dimension, part) AS share
    FROM label_counts(scope)
)
SELECT c.*, before.share AS previous_share
FROM counts c LEFT JOIN (SELECT DISTINCT dataset, dimension, part, level, share FROM counts) before
    ON (c.dataset, c.dimension, c.previous_level) = (before.dataset, before.dimension, before.level)
    AND c.part IS NOT DISTINCT FROM before.part;

CREATE MACRO label_shares_by(scope) AS TABLE
SELECT dataset, dimension, part, level, sum(units)::BIGINT AS units, share
FROM label_probabilities(scope)
GROUP BY ALL;

-- A transition that never happens has no row.
CREATE MACRO label_transitions_by(scope) AS TABLE
SELECT dataset, dimension, part, previous_level AS from_level, level AS to_level, units AS count, probability
FROM label_probabilities(scope)
WHERE previous_level IS NOT NULL;

-- -Σ p(i) Σ p(j|i) log2 p(j|i), in bits a unit (Meng & Bianchi-Berthouze 2014, Eq. 1). NULL without pairs.
CREATE MACRO label_entropy_by(scope) AS TABLE
SELECT dataset, dimension, part,
    sum(previous_share * probability * log2(1 / probability) ORDER BY previous_level, level) AS entropy_rate
FROM label_probabilities(scope)
GROUP BY ALL;

CREATE MACRO run_lengths_by(scope) AS TABLE
SELECT dataset, dimension, part, level,
    count(*) AS runs, avg(length) AS mean_length, stddev_samp(length ORDER BY length) AS sd_length
FROM label_runs JOIN parts(scope) USING (dataset, sequence)
GROUP BY ALL;

CREATE VIEW label_shares AS SELECT * EXCLUDE part FROM label_shares_by('dataset') ORDER BY ALL;
CREATE VIEW label_transitions AS SELECT * EXCLUDE part FROM label_transitions_by('dataset') ORDER BY ALL;
CREATE VIEW label_entropy AS SELECT * EXCLUDE part FROM label_entropy_by('dataset') ORDER BY ALL;
CREATE VIEW run_lengths AS SELECT * EXCLUDE part FROM run_lengths_by('dataset') ORDER BY ALL;

-- How far two dimensions go together, over the units where both are labelled: the share with the same
-- level, Cohen's kappa of the levels, and Pearson's correlation of the values.
CREATE VIEW dimension_agreement AS
WITH tallies AS MATERIALIZED (
    SELECT a.dataset, a.dimension, b.dimension AS other, coalesce(a.level, b.level) AS level,
        grouping(a.level, b.level) = 3 AS whole, count(*) AS units,
        avg((a.level = b.level)::INT) AS agreement, nullif(corr(a.value, b.value), 'NaN') AS correlation
    FROM label_rows a JOIN label_rows b USING (dataset, sequence, unit)
    WHERE a.dimension < b.dimension AND a.level IS NOT NULL AND b.level IS NOT NULL
    GROUP BY a.dataset, a.dimension, b.dimension, GROUPING SETS ((), (a.level), (b.level))
), chance AS (
    -- For a level that both dimensions have, the product of their counts.
    SELECT dataset, dimension, other, sum(matches) AS matches
    FROM (
        SELECT dataset, dimension, other, level, product(units) AS matches
        FROM tallies WHERE NOT whole GROUP BY ALL HAVING count(*) = 2
    ) GROUP BY ALL
)
SELECT dataset, dimension, other, units, agreement,
    1 - (1 - agreement) / nullif(1 - coalesce(matches, 0) / units ^ 2, 0) AS kappa, correlation
FROM tallies LEFT JOIN chance USING (dataset, dimension, other)
WHERE whole
ORDER BY ALL;
