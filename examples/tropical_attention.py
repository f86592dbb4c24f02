"""Figure 2 and Theorem 1 of Alpay and Senturk's "The Geometry of Thought", computed."""

import numpy as np

from maslov import algebra

scores = np.where(np.eye(4), 0, -np.inf)
scores[[0, 0, 0, 1, 2], [1, 2, 3, 3, 3]] = 4, 6, 5, 4, 1
walks = algebra.tropical_power(scores, 2)
print("The best two-step path to node 3:", walks.path(0, 3), "of weight", walks.values[0, 3])
print("Hard attention at node 3 reads node", int(algebra.hard_attention(scores.T, np.arange(4))[3]))

scores, values = np.eye(2), [0, 5]
print("\nThe tropical product:", algebra.tropical_product(scores, values).values)
for beta in (1, 4, 16, np.inf):
    soft, log = algebra.soft_attention(scores, values, beta), algebra.log_attention(scores, values, beta)
    print(f"beta {beta:>3}: attention {soft.value.round(3)}, in the log domain {(log.value + scores.max(1)).round(3)}")
print("So Theorem 1 fails as printed, and holds for log-domain values once each row's top score is added back.")
