"""Which heads, neurons and edges compute a behaviour, over many prompts.

pairs.py, pair_files.py   the user's pairs, as tokens
batches.py                pairs of like shape, side by side
splits.py                 the model cut into heads, blocks or neurons, and each one's activations
stand_ins.py              what takes a source's place: its activations on the corrupt prompt, or its mean
estimates.py              every source's effect, predicted from one backward pass; part_way.py says where it is taken
patches.py, reruns.py     the real effects, from the runner
edges.py                  the graph of what reads what; edge_estimates.py and edge_patches.py patch it
subgraph.py               a small set of heads or edges that keeps the behaviour
patch.py                  the public function, which takes those steps in turn; results.py is what it gives
"""
