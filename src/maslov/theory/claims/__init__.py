"""Both papers' claims as data, the probes that measure them, and their verdicts.

`reproduce` runs the `probes` on each model: some are surveys, and the rest are `studies`. What they find is the
`evidence`. Each claim in the `on_*` modules measures one quantity on it, and `verdicts` judges that against a band.
"""
