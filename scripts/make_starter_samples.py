"""Sample the default model, and write the file from which the package counts that model's starter store.

    python scripts/make_starter_samples.py

Run it when the default model or its revision changes, or `STARTER_TOKENS`, `RECIPE`, or what a fingerprint covers.
`tests/test_starter.py` fails until then. It takes as long as one capture, and needs `transformers`.
"""

import numpy as np

import maslov
from maslov.core import defaults
from maslov.core.progress import progress_bar
from maslov.retrieval.capture import over_samples
from maslov.retrieval.shipped_samples import SHIPPED_FILE, Samples
from maslov.retrieval.starter import STARTER_SEED, starter_key


def starter_samples(name: str) -> Samples:
    """The native engine samples the model. The other engine runs the same weights, under another fingerprint."""
    model = maslov.load(name, engine="native")
    keys = [starter_key(model), starter_key(maslov.load(name, engine="transformers"))]
    with model.backend.computing(), progress_bar("Sampling", defaults.STARTER_TOKENS, "tokens") as bar:
        observations = list(over_samples(model, defaults.STARTER_TOKENS, STARTER_SEED, bar))
    return Samples(
        keys=np.array(keys),
        ids=np.stack([observed.document.ids for observed in observations]).astype("<i4"),
        greedy=np.stack([observed.successors for observed in observations]).astype("<i4"),
    )


if __name__ == "__main__":
    starter_samples(defaults.MODEL).save(SHIPPED_FILE)
    print(f"Wrote {SHIPPED_FILE}")
