"""Corpus layouts, path patterns and alignment: a folder in, checked sequences out.

`planning` finds the files and `pairing` groups them, `loading` reads each into a stream, `alignment`
lines the streams up, `assembling` makes sequences of them, and `ingesting` drives it all.
"""

from affstore.ingest.exporting import export
from affstore.ingest.ingesting import ingest, read_features

__all__ = ["export", "ingest", "read_features"]
