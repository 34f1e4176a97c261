"""Scaling and PCA, neighbours, HMMs and the systems built from them: arrays in, arrays out.

Sequences are stacked, and `lengths` says how many units each has. Levels are int8, with -1 for unlabelled.
"""
