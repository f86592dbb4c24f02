"""`patch`: what computes a behaviour, estimated for every source and confirmed for the largest."""

from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.idle_arguments import warns_of_idle
from maslov.interventions.fills import chunks_of_files
from maslov.model.model import Model, require_kernel, require_loaded
from maslov.patching.given import PairsLike, pairs_given
from maslov.patching.options import PatchOptions
from maslov.patching.pairs import tokenised
from maslov.patching.results import Patching
from maslov.patching.steps import take_steps
from maslov.patching.study import Study
from maslov.text.files import Files, TextFiles, as_text_files
from maslov.text.prompts import PromptLike


@warns_of_idle("patch")
def patch(
    model: Model,
    pairs: PairsLike,
    *,
    level: str = "head",
    by_position: bool = False,
    confirm: int | None = None,
    edges: bool = False,
    faithfulness: float = defaults.FAITHFULNESS,
    corrupt: PromptLike | None = None,
    token: str | int | None = None,
    against: str | int | None = None,
    files: Files | None = None,
    chat: bool = False,
    field: str = "text",
    encoding: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Patching:
    """Find the heads, neurons, blocks or edges that compute a behaviour.

    A pair has a `clean` prompt, a `corrupt` one, an `answer` token and a `wrong` one. Its gap is the answer's logit
    less the wrong one's. A source's effect is how the clean gap changes when the source's activations are taken from
    the corrupt prompt. Without corrupt prompts, they are replaced by their mean.

    Args:
        model: From `maslov.load`.
        pairs: A file of JSON Lines or CSV with those four fields, a list of dictionaries, or a pandas frame. Or one
            prompt, as text, messages or ids.
        level: The sources to patch: each "head", "block" or "neuron".
        by_position: Also give the effects at each position.
        confirm: How many of the largest estimates to confirm by real reruns. By default 24 and every head of the
            subgraph, or every block, or for one prompt every head. With 0 nothing is rerun, and no subgraph is sought.
        edges: Also patch the edges between heads and MLPs, and make the subgraph of edges.
        faithfulness: How much of the way from the corrupt gap to the clean one the subgraph must keep.
        corrupt: For one prompt, the corrupt prompt that goes with it.
        token: For one prompt, the answer, as text or an id. By default, the model's own token.
        against: For one prompt, the wrong token. By default, the answer's best rival after `corrupt` if that is given,
            and else after the prompt.
        files: Without corrupt prompts, text to take the means over. By default, the clean prompts themselves.
        chat: Wrap the prompts in the model's chat template.
        field: Where a row of `files` has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        seed: Draws the pairs that are held out from the search, and the random sets that are its control.
        progress: Show progress bars on stderr if the work is slow.

    Returns:
        A `Patching`, with every source's `estimate`, the largest ones' `effect`, and the `subgraph`.

    Example:
        pairs = [{"clean": "Paris is in", "corrupt": "Rome is in", "answer": " France", "wrong": " Italy"}]
        heads = maslov.patch(model, pairs).subgraph.sources
    """
    require_loaded(model)
    options = PatchOptions(level, by_position, confirm, edges, faithfulness, seed)
    if edges:
        require_kernel(model, argument("edges"))

    given = pairs_given(model, pairs, corrupt, token, against, chat, encoding)
    token_pairs, remarks = tokenised(model, given, chat)
    has_corrupt = token_pairs[0].corrupt is not None
    mean_texts = None if has_corrupt else [pair.clean for pair in token_pairs]
    if files is not None:
        if has_corrupt:
            raise InputError(f"{argument('files')} is text to take means over, but corrupt prompts stand in; omit it")
        own_encoding = None if isinstance(files, TextFiles) else encoding  # which may be meant for the pairs
        mean_texts = list(chunks_of_files(model, as_text_files(files, field, own_encoding), progress))

    with model.backend.computing():
        return take_steps(Study(model, token_pairs, mean_texts, progress), options, remarks)
