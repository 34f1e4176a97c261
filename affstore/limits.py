"""The limits on models. Those on files are with their readers."""

MAX_LEVELS = 100
MAX_K = 500
MAX_CONTEXT = 100_000  # units
MAX_CONTEXT_FEATURES = 1000  # without PCA; three widths then make 2 GB of 50,000 units
MAX_PCA_WIDTH = 20_000  # features; their covariance alone is then 3.2 GB
