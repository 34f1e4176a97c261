"""Where stored data meets the models. Each command has a file: `training` (with sweeps), `prediction`,
`scoring`, `retraining` and `comparison`.

A `request` holds what was asked. `selection` and `columns` choose the data, `folds` divides it, and `leaks`
checks the division. `evaluation` fits and predicts each fold, `held_out` counts the answers, and `recording`
keeps them. `results` reads them back, for the tests in `significance` and `paper_statistics`.
"""
