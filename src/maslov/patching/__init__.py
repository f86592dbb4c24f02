"""Which heads, neurons and edges compute a behaviour, over many prompts. The field calls this activation patching.

patch.py, options.py      the public function, and its arguments
given.py, pair_files.py   from a file, some rows or one prompt, to pairs
pairs.py                  the pairs as tokens, and remarks on those that are amiss
steps.py                  estimate, seek the subgraph, confirm: read this one first
study.py, batches.py      the sweeps over all the pairs, a batch at a time
splits.py                 the model cut into heads, blocks or neurons, and each one's activations
stand_ins.py              what takes a source's place: its activations on the corrupt prompt, or its mean
estimates.py              every source's effect, predicted from one backward pass; part_way.py says where it is taken
patches.py                the real effects, from the runner
edges.py                  the graph of what reads what; edge_estimates.py and edge_patches.py patch it
search.py, subgraphs.py   a small set of heads or edges that keeps the behaviour
effects.py, results.py    the rows of the result
"""
