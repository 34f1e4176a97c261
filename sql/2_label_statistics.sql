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

-- Labelled units by level, and by the level before where they end a pair. Shares, transitions
-- and the entropy rate all follow from these counts.
CREATE MACRO label_counts(scope) AS TABLE
SELECT dataset, dimension, part, previous_level, level, sum(units)::BIGINT AS units
FROM (
    SELECT dataset, sequence, dimension, previous_level, level, count(*) AS units
    FROM label_rows WHERE level IS NOT NULL GROUP BY ALL
) JOIN parts(scope) USING (dataset, sequence)
GROUP BY ALL;

-- p(i): the share of labelled units at each level.
CREATE MACRO label_shares_by(scope) AS TABLE
SELECT *, units / sum(units) OVER (PARTITION BY dataset, dimension, part) AS share
FROM (SELECT dataset, dimension, part, level, sum(units)::BIGINT AS units FROM label_counts(scope) GROUP BY ALL);

-- p(j|i), from pair counts, without smoothing. A transition that never happens has no row.
CREATE MACRO label_transitions_by(scope) AS TABLE
SELECT dataset, dimension, part, previous_level AS from_level, level AS to_level, units AS count,
    units / sum(units) OVER (PARTITION BY dataset, dimension, part, previous_level) AS probability
FROM label_counts(scope)
WHERE previous_level IS NOT NULL;

-- -Σ p(i) Σ p(j|i) log2 p(j|i), in bits a unit (Meng & Bianchi-Berthouze 2014, Eq. 1). NULL without pairs.
CREATE MACRO label_entropy_by(scope) AS TABLE
SELECT s.dataset, s.dimension, s.part,
    sum(share * probability * log2(1 / probability) ORDER BY from_level, to_level) AS entropy_rate
FROM label_shares_by(scope) s
LEFT JOIN label_transitions_by(scope) t
    ON (s.dataset, s.dimension, s.level) = (t.dataset, t.dimension, t.from_level)
    AND s.part IS NOT DISTINCT FROM t.part
GROUP BY ALL;

-- A label run starts at each labelled unit that does not repeat the level of a pair. It lasts
-- until the next start, the next unlabelled unit, or the end of the sequence.
CREATE VIEW label_runs AS
SELECT dataset, sequence, subject, split, dimension, level, unit AS start_unit,
    coalesce(next_break, units) - unit AS length
FROM (
    SELECT dataset, sequence, dimension, level, unit,
        lead(unit) OVER (PARTITION BY dataset, sequence, dimension ORDER BY unit) AS next_break
    FROM label_rows
    WHERE previous_level IS NULL OR previous_level <> level
) JOIN sequences USING (dataset, sequence)
WHERE level IS NOT NULL;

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
WITH joint AS (
    SELECT a.dataset, a.dimension, b.dimension AS other, a.level, b.level AS other_level,
        a.value, b.value AS other_value
    FROM label_rows a JOIN label_rows b USING (dataset, sequence, unit)
    WHERE a.dimension < b.dimension AND a.level IS NOT NULL AND b.level IS NOT NULL
), observed AS (
    SELECT dataset, dimension, other, count(*) AS units, avg((level = other_level)::INT) AS agreement,
        nullif(corr(value, other_value), 'NaN') AS correlation
    FROM joint GROUP BY ALL
), chance AS (
    SELECT dataset, dimension, other, sum(a.n * b.n) AS matches
    FROM (SELECT dataset, dimension, other, level, count(*) AS n FROM joint GROUP BY ALL) a
    JOIN (SELECT dataset, dimension, other, other_level AS level, count(*) AS n FROM joint GROUP BY ALL) b
        USING (dataset, dimension, other, level)
    GROUP BY ALL
)
SELECT dataset, dimension, other, units, agreement,
    1 - (1 - agreement) / nullif(1 - coalesce(matches, 0) / units ^ 2, 0) AS kappa, correlation
FROM observed LEFT JOIN chance USING (dataset, dimension, other)
ORDER BY ALL;
