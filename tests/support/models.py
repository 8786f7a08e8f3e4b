"""Small models built from a config, with a vocabulary that covers the test corpora."""

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, BertTokenizer

from tests.support.corpora import WORDS

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *(f"unused{index}" for index in range(20))]
_COMMON = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2, "intermediate_size": 32}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "pooler_hidden_size": 24}
CONFIGS = {
    "bert": _COMMON,
    "roberta": _COMMON,
    "xlm-roberta": _COMMON,
    "distilbert": {"dim": 24, "n_heads": 3, "n_layers": 2, "hidden_dim": 32},
    "deberta": _COMMON | _RELATIVE,
    "deberta-v2": _COMMON | _RELATIVE | {"conv_kernel_size": 3},
    "modernbert": _COMMON | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2),
}


def build_model(model_type="bert", **changes):
    torch.manual_seed(0)
    settings = CONFIGS.get(model_type, _COMMON) | {"initializer_range": 0.1} | changes
    config = AutoConfig.for_model(
        model_type, vocab_size=len(VOCABULARY), pad_token_id=0, max_position_embeddings=64, **settings
    )
    return AutoModelForSequenceClassification.from_config(config)


def save_model(folder, model_type="bert"):
    build_model(model_type).base_model.save_pretrained(folder)
    BertTokenizer(vocab={word: index for index, word in enumerate(VOCABULARY)}).save_pretrained(folder)
    return folder
