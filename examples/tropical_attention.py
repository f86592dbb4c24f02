"""Figure 2 and Theorem 1 of Alpay and Senturk's "The Geometry of Thought", computed."""

import numpy as np

from maslov import algebra

NO_EDGE = -np.inf

# Figure 2. Entry [i, j] weighs the edge from node i to node j, and each node has a loop of weight 0.
edges = np.array(
    [
        [0, 4, 6, 5],
        [NO_EDGE, 0, NO_EDGE, 4],
        [NO_EDGE, NO_EDGE, 0, 1],
        [NO_EDGE, NO_EDGE, NO_EDGE, 0],
    ]
)
walks = algebra.tropical_power(edges, steps=2)
print("The best two-step path to node 3:", walks.path(0, 3), "of weight", walks.values[0, 3])

# A node attends to those with an edge into it. Each node's value is its own number, to show which one is read.
nodes_read = algebra.hard_attention(edges.T, values=np.arange(4))
print("Hard attention at node 3 reads node", int(nodes_read[3]))

# Theorem 1 says that attention tends to the tropical product as beta grows.
scores = np.eye(2)  # [queries, keys]
values = [0, 5]
print("\nThe tropical product:", algebra.tropical_product(scores, values).values)
for beta in (1, 4, 16, np.inf):
    ordinary = algebra.soft_attention(scores, values, beta).value
    in_log_domain = algebra.log_attention(scores, values, beta).value + scores.max(axis=1)
    print(f"beta {beta:>3}: attention {ordinary.round(3)}, in the log domain {in_log_domain.round(3)}")
print("So Theorem 1 fails as printed, and holds for log-domain values once each row's top score is added back.")
