"""One file format each: a file in, named columns out.

`opening.open_table` is the way in. Every format gives a `table.Table`, whose rows come in blocks.
"""
