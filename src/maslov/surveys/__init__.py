"""Decisions over a corpus: planned in shards, run here or on a cluster, and kept in a folder."""
