"""An adapted model's tokenizer: the adapter's own if it has one, since that may have added tokens or a template."""

import logging

from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.tensor_names import HEAD, WHOLE, bare, parse
from maslov.text.tokenizer import Tokenizer
from maslov.text.tokenizer_files import read_tokenizer

log = logging.getLogger("maslov")


def adapted_tokenizer(base: Tokenizer, adapter: Adapter, rows: int) -> Tokenizer:
    """`rows` counts the rows of the adapted model's embedding."""
    if adapter.tokenizer_folder is not None:
        # As in transformers, an adapter's folder has no model's config, so its tokenizer's own names the class.
        return read_tokenizer(adapter.tokenizer_folder, {"model_type": None}, rows)
    if adapter.files is not None and (adapter.files.folder / "tokenizer_config.json").is_file():
        log.warning("The adapter %s has a tokenizer with no tokenizer.json, so its base's is used.", adapter.name)
    return base if rows == base.rows else Tokenizer(base.definition, rows, base.settings)


def adapted_rows(base: Tokenizer, adapter: Adapter) -> int:
    """The same count, where the base's weights are not at hand. peft saves the head whenever it was resized."""
    for saved_name, read in adapter.tensors.items():
        name = parse(saved_name)
        if name.role == WHOLE and bare(name.target) == f"{HEAD}.weight":
            return len(read())
    return base.rows
