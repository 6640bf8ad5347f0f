import json

import pytest

WORDS = "[PAD] [UNK] [MASK] [CLS] [SEP] . a photo of the red navy blue green teal bar disc ring star"
TOWER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def save_two_towers(family, folder):
    """A CLIP or a SigLIP with a few random weights, and a tokenizer of a few words."""
    import torch
    import transformers

    torch.manual_seed(0)
    vocabulary = {word: number for number, word in enumerate(WORDS.split())}
    special = {"pad_token_id": 0, "bos_token_id": 3, "eos_token_id": 4}
    text = TOWER | special | {"vocab_size": len(vocabulary), "max_position_embeddings": 16}
    vision = TOWER | {"image_size": 32, "patch_size": 8}
    options = {"projection_dim": 24} if family == "clip" else {}
    config = transformers.AutoConfig.for_model(family, text_config=text, vision_config=vision, **options)
    model = transformers.AutoModel.from_config(config)
    model.logit_scale.data.fill_(4.0)
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32}))


@pytest.fixture(scope="session")
def clip(once):
    return str(once("clip", lambda folder: save_two_towers("clip", folder)))


@pytest.fixture(scope="session")
def siglip(once):
    return str(once("siglip", lambda folder: save_two_towers("siglip", folder)))
