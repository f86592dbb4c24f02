"""One decision's anatomy, for a batch at a time: attribution, facets and multiplicity.

The measures need only a `Recording` and the unembedding.
reader.py combines the measures, and columns.py lists them.
"""
