"""The second engine: a `transformers` model under hooks, for the architectures that the kernel lacks.

It knows no architecture by name. It watches the model read a probe, and finds its structure by experiment:

    probe.py       notes what every module read and gave
    ends.py        finds the layers, the final norm and the unembedding
    blocks.py      finds the modules whose outputs each layer adds to the residual
    circuits.py    finds the linear map that ends each block, and so its heads or neurons
    proof.py       checks the findings on other tokens
    discovery.py   takes those steps in turn, and keeps the finest level that holds

What was found is a `Structure`. With it, hooked_pass.py shows taps the values that the kernel would show them.

Everything here imports PyTorch, so import this package only where it is used.
"""
