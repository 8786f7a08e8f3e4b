"""Where each supported architecture keeps its blocks and matrices. Paths start at the base model. No torch."""

from dataclasses import dataclass, replace
from typing import Literal

BLOCK_MATRICES = ("W_Q", "W_K", "W_V", "W_O", "W_1", "W_2")


@dataclass(frozen=True)
class Architecture:
    blocks: str
    # Linear layers within a block, in the order of BLOCK_MATRICES.
    matrices: tuple[str, str, str, str, str, str]
    # How one matrix holds Q, K and V: one after another, or alternating head by head.
    fused: Literal["stacked", "interleaved"] | None = None
    # The module of a block from which on no token looks at another, if the head reads the first token only.
    after_attention: str | None = None
    block_returns_tuple: bool = False
    takes_4d_mask: bool = False
    # The module of a block that is BERT's own self-attention, if it has one.
    bert_attention: str | None = None


_BERT_REST = ("attention.output.dense", "intermediate.dense", "output.dense")
_BERT = Architecture(
    blocks="encoder.layer",
    matrices=("attention.self.query", "attention.self.key", "attention.self.value", *_BERT_REST),
    after_attention="attention.output",
    takes_4d_mask=True,
    bert_attention="attention.self",
)
_DEBERTA = replace(_BERT, block_returns_tuple=True, takes_4d_mask=False, bert_attention=None)

ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "distilbert": Architecture(
        blocks="transformer.layer",
        matrices=(
            "attention.q_lin",
            "attention.k_lin",
            "attention.v_lin",
            "attention.out_lin",
            "ffn.lin1",
            "ffn.lin2",
        ),
        after_attention="sa_layer_norm",
        takes_4d_mask=True,
    ),
    "deberta": replace(
        _DEBERTA,
        matrices=("attention.self.in_proj", "attention.self.in_proj", "attention.self.in_proj", *_BERT_REST),
        fused="interleaved",
    ),
    "deberta-v2": replace(
        _DEBERTA,
        matrices=(
            "attention.self.query_proj",
            "attention.self.key_proj",
            "attention.self.value_proj",
            *_BERT_REST,
        ),
    ),
    "modernbert": Architecture(
        blocks="layers",
        matrices=("attn.Wqkv", "attn.Wqkv", "attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo"),
        fused="stacked",
    ),
}
