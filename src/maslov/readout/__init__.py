"""One decision's anatomy, for a batch at a time: attribution, facets and multiplicity."""
