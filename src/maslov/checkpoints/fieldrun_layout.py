"""The layout of a fieldrun bundle: its family's usual weights, under the names that fieldrun gives them."""

import numpy as np

from maslov.checkpoints.families import layout_for
from maslov.checkpoints.families.layout import Layout, Origin
from maslov.fieldrun.bundle import HEAD, FieldrunBundle


def fieldrun_layout(bundle: FieldrunBundle) -> Layout:
    usual = layout_for(bundle.config)
    layout = Layout(usual.spec, prefix="", head_names=(HEAD,), tied=usual.tied)
    weights = [name for name in usual.origins if not name.endswith(".bias")]
    for weight in weights:
        if weight in bundle.architecture.model_weights:
            layout.origins[weight] = Origin(bundle.names_of(weight))
        else:  # a layer's matrix is [in, out] in a bundle, and [out, in] in maslov
            layout.origins[weight] = Origin(bundle.names_of(weight), arrange=np.transpose)

        # A bundle has no setting for biases that its family may go without, such as Qwen2's. They are just there.
        bias = f"{weight}.bias"
        bias_names = bundle.bias_names_of(weight)
        if bias in usual.origins or bias_names[0] in bundle.tensors:
            layout.origins[bias] = Origin(bias_names)
    return layout
