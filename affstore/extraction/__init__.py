"""A recording in, named columns with times out.

`extractors.Extractor` is the way in, and the only module here that loads without the `media` extra.
`recordings` decodes a file. `voice`, with `pitch`, describes its sound, and `lbp` the face that
`faces` follows with the `cascade`. `smile` hands the sound to openSMILE, under `smile_configs`.
"""
