-- The stored data. The tables named stored_* come from the manifest and the live Parquet files.

CREATE VIEW sequences AS
SELECT dataset, sequence, subject, split, units FROM stored_sequences;

-- How each dimension's values become levels. `threshold` is the cut point of a two-level rule.
CREATE VIEW dimensions AS
SELECT dataset, dimension, rule, cuts, CASE WHEN len(cuts) = 1 THEN cuts[1] END AS threshold
FROM stored_dimensions;

CREATE VIEW levels AS
SELECT dataset, dimension, level, name FROM stored_levels;

-- The label files alone. Statistics reduce these rows first, and look up subjects after.
CREATE VIEW label_rows AS
FROM stored_labels;

-- A row for each unit and dimension. `previous_level` is set only where the unit ends a pair:
-- it and the unit before it are both labelled, with no gap between them.
CREATE VIEW labels AS
SELECT dataset, sequence, subject, split, dimension, unit, frame, time, value, value_text, level, previous_level
FROM label_rows JOIN sequences USING (dataset, sequence);

-- `position` counts from 1, as DuckDB's lists do, within the set; `dataset_position` across all sets.
CREATE VIEW feature_names AS
SELECT *, row_number() OVER (PARTITION BY dataset ORDER BY "set", position) AS dataset_position
FROM (SELECT dataset, "set", generate_subscripts(names, 1) AS position, unnest(names) AS name FROM stored_sets);

-- features('D') puts a dataset's sets side by side in name order; features('D', 'set') gives one.
-- Datasets with a single set are kept apart so that their rows stream, with no grouping.
CREATE MACRO features
(wanted) AS TABLE (
    SELECT sequence, unit, vector FROM stored_single_sets WHERE dataset = wanted
    UNION ALL
    SELECT sequence, unit, flatten(list(coalesce(vector, list_resize([]::FLOAT[], len(names))) ORDER BY "set"))
    FROM (SELECT DISTINCT dataset, sequence, unit FROM stored_several_sets WHERE dataset = wanted)
    JOIN stored_sets USING (dataset)
    LEFT JOIN (FROM stored_several_sets WHERE dataset = wanted) USING (dataset, sequence, unit, "set")
    GROUP BY sequence, unit
),
(wanted, wanted_set) AS TABLE (
    SELECT sequence, unit, vector
    FROM (FROM stored_single_sets UNION ALL FROM stored_several_sets)
    WHERE dataset = wanted AND "set" = wanted_set
);
