"""What llama.cpp computes for each architecture. A file only names its architecture, so none of this is in it."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    name: str  # as `general.architecture` has it
    family: str  # its `model_type` in transformers

    # These are as in a `Spec`.
    norm: str = "rms"
    norm_place: str = "before"
    query_norm: str | None = None
    activation: str = "silu"
    gated: bool = True
    has_constants: bool = False  # that multiply its embedding, its scores, its writes and its logits

    # Its experts, which are in every layer or in none.
    has_experts: bool = False
    renormalises: bool = False  # the chosen experts' weights are made to sum to 1
    has_shared_expert: bool = False

    # How it keeps its weights.
    pairs_rows: bool = False  # the two rows of a query or key that rope turns together lie side by side
    fuses_attention: bool = False  # queries, keys and values are one tensor
    fuses_gate: bool = False  # the gate's rows are the first half of `ffn_up`
    biases: tuple[str, ...] = ("attn.in",)  # the weights that may have one, by the ends of their names

    # What llama.cpp insists on.
    needs_biases: bool = False
    needs_unembedding: bool = False  # so a tied one is written twice
    must_be_tied: bool = False
    heads_fill_width: bool = False  # all the heads together are as wide as the residual
    keys_fill_width: bool = False  # and so are all the key heads

    # Its positions.
    has_rope: bool = True
    partial_rope: bool = False
    rope_tables: tuple[str, ...] = ()  # the tensors of divisors that it reads
    window_period: int | None = None  # the last of every so many layers has no window; with 0, every layer has one

    @property
    def epsilon_key(self) -> str:
        return "attention.layer_norm_rms_epsilon" if self.norm == "rms" else "attention.layer_norm_epsilon"


ROPE_DIVISORS = "rope_freqs.weight"
SHORT_DIVISORS = "rope_factors_short.weight"
LONG_DIVISORS = "rope_factors_long.weight"
ROPE_TABLES = (ROPE_DIVISORS, SHORT_DIVISORS, LONG_DIVISORS)

MATRIX_BIASES = ("attn.in", "attn.out", "mlp.gate", "mlp.in", "mlp.out")
GPT_BIASES = ("norm", "attn.in", "attn.out", "mlp.in", "mlp.out")

LLAMA = Architecture("llama", "llama", pairs_rows=True, biases=MATRIX_BIASES, rope_tables=ROPE_TABLES)
GPT2 = Architecture(
    "gpt2",
    "gpt2",
    norm="layer",
    activation="gelu_tanh",
    gated=False,
    fuses_attention=True,
    biases=GPT_BIASES,
    needs_biases=True,
    heads_fill_width=True,
    has_rope=False,
)
GPT_NEOX = Architecture(
    "gptneox",
    "gpt_neox",
    norm="layer",
    activation="gelu_tanh",
    gated=False,
    fuses_attention=True,
    biases=GPT_BIASES,
    needs_biases=True,
    needs_unembedding=True,
    heads_fill_width=True,
    partial_rope=True,
)
GEMMA2 = Architecture("gemma2", "gemma2", norm_place="both", activation="gelu_tanh", must_be_tied=True, window_period=2)
GEMMA3 = Architecture(
    "gemma3", "gemma3_text", norm_place="both", query_norm="head", activation="gelu_tanh", window_period=6
)
OLMO2 = Architecture(
    "olmo2", "olmo2", norm_place="after", query_norm="all", biases=(), needs_unembedding=True, heads_fill_width=True
)
PHI3 = Architecture(
    "phi3",
    "phi3",
    fuses_attention=True,
    fuses_gate=True,
    heads_fill_width=True,
    partial_rope=True,
    rope_tables=(SHORT_DIVISORS, LONG_DIVISORS),
    window_period=0,
)
QWEN2 = Architecture("qwen2", "qwen2", heads_fill_width=True)
QWEN3 = Architecture("qwen3", "qwen3", query_norm="head")
GRANITE = replace(LLAMA, name="granite", family="granite", has_constants=True)

MIXTRAL = replace(LLAMA, family="mixtral", has_experts=True, renormalises=True)
GRANITE_MOE = replace(GRANITE, name="granitemoe", family="granitemoe", has_experts=True, renormalises=True)
OLMOE = Architecture(
    "olmoe",
    "olmoe",
    query_norm="all",
    has_experts=True,
    needs_unembedding=True,
    heads_fill_width=True,
    keys_fill_width=True,
)
QWEN2_MOE = replace(
    QWEN2, name="qwen2moe", family="qwen2_moe", has_experts=True, has_shared_expert=True, needs_unembedding=True
)
QWEN3_MOE = replace(QWEN3, name="qwen3moe", family="qwen3_moe", has_experts=True, renormalises=True)

# Mistral and Mixtral have no names of their own: their files say "llama".
NAMED = (
    GEMMA2,
    GEMMA3,
    GPT2,
    GPT_NEOX,
    GRANITE,
    GRANITE_MOE,
    LLAMA,
    OLMO2,
    OLMOE,
    PHI3,
    QWEN2,
    QWEN2_MOE,
    QWEN3,
    QWEN3_MOE,
)
BY_NAME = {architecture.name: architecture for architecture in NAMED}
BY_FAMILY = {architecture.family: architecture for architecture in NAMED} | {"mistral": LLAMA, "mixtral": MIXTRAL}
