"""Meng and Bianchi-Berthouze's systems, on arrays. Start at `systems`, which is their Fig. 8.

    features -> scaling -> projection (PCA) -> context -> first stage (knn, learners) -> system -> levels

`pipeline` fits and applies those steps for a `config`, and `search` is `auto`, which chooses a config.
Where the target is the value, `delay` first lines the ratings up, and `values` fits a `postprocessing`.
A `model` is a pipeline with its `inputs`, target and provenance. Its `predict_sequences` serves the store,
MLflow and the `estimators`, and `stream` runs the same steps on one unit at a time.

Sequences are stacked, and `lengths` says how many units each has. Levels are int8, with -1 for unlabelled.
"""
