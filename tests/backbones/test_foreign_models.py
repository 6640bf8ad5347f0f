"""Small transformers models that differ from the usual ones in ways that the library does not report."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from novelpair import NovelpairError
from novelpair.backbones.encoders.conversion import to_onnx
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.encoders.text import text_vectors
from novelpair.backbones.preprocessing import feature_spec

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def saved(model, folder, **processor):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32} | processor))
    return folder


def backbone(folder):
    return ImageEncoder(feature_spec(str(folder), "pooled"), folder)


def vit():
    return transformers.ViTModel(transformers.ViTConfig(**SMALL, image_size=32), add_pooling_layer=False)


def without(folder, part):
    weights = load_file(folder / "model.safetensors")
    save_file({name: value for name, value in weights.items() if part not in name}, folder / "model.safetensors")


def add_tokenizer(folder):
    transformers.BertTokenizer({word: i for i, word in enumerate(["[PAD]", "[UNK]", "red", "car"])}).save_pretrained(
        folder
    )


def test_missing_weights_are_refused_only_if_they_are_used(tmp_path):
    assert backbone(saved(vit(), tmp_path))(torch.zeros(1, 32, 32, 3, dtype=torch.uint8)).isfinite().all()
    without(tmp_path, "position_embeddings")
    with pytest.raises(NovelpairError, match="lacks some of its image network's weights"):
        backbone(tmp_path)


def test_a_model_without_a_pooler_works_unless_it_is_random(tmp_path):
    plain = saved(transformers.ViTMSNModel(transformers.ViTMSNConfig(**SMALL, image_size=32)), tmp_path / "msn")
    assert backbone(plain)(torch.zeros(2, 32, 32, 3, dtype=torch.uint8)).shape == (2, 16)
    masking = transformers.ViTMAEModel(transformers.ViTMAEConfig(**SMALL, image_size=128))
    with pytest.raises(NovelpairError, match="masks images at random"):
        backbone(saved(masking, tmp_path / "mae", size=128))


def test_the_preprocessors_flags(tmp_path, notes):
    flags = {"crop_size": 24, "do_center_crop": False, "do_normalize": False, "do_flip_channel_order": True}
    spec = feature_spec(str(saved(vit(), tmp_path, **flags)), "pooled")
    assert (spec.size, spec.mean, spec.std) == (32, (0, 0, 0), (1, 1, 1)) and "do_flip_channel_order" in notes.text


def test_a_text_encoder_needs_its_tokenizer_and_its_weights(tmp_path):
    saved(transformers.BertModel(transformers.BertConfig(**SMALL, vocab_size=9)), tmp_path)
    with pytest.raises(NovelpairError, match="no tokenizer files"):
        text_vectors(str(tmp_path), ["red"])
    add_tokenizer(tmp_path)
    without(tmp_path, "word_embeddings")
    with pytest.raises(NovelpairError, match="lacks some of its text network's weights"):
        text_vectors(str(tmp_path), ["red"])


def test_a_texts_vector_does_not_depend_on_its_batch(tmp_path):
    text = SMALL | {"vocab_size": 9, "initializer_range": 0.5}
    config = transformers.ChineseCLIPConfig(text_config=text, vision_config=SMALL, projection_dim=8)
    add_tokenizer(saved(transformers.ChineseCLIPModel(config), tmp_path))
    alone, padded = (text_vectors(str(tmp_path), texts)[0] for texts in (["red"], ["red", "red car car car"]))
    assert alone @ padded > 0.9999


def test_onnx_runtimes_telemetry_is_off_before_it_loads(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = "import novelpair, os, sys; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "False"]


WIDTHS = [8, 16, 24, 32]
STAGES = {"depths": [1] * 4, "hidden_sizes": WIDTHS}
PYRAMIDS = {
    "segformer": STAGES | {"num_attention_heads": [1] * 4},
    "poolformer": STAGES,
    "pvt": STAGES | {"num_attention_heads": [1] * 4},
    "pvt_v2": STAGES | {"num_attention_heads": [1] * 4},
    "swiftformer": {"depths": [1] * 4, "embed_dims": WIDTHS},
    "levit": {"depths": [1] * 3, "hidden_sizes": [16, 24, 32], "num_attention_heads": [1] * 3, "key_dim": [8] * 3},
    "hiera": {"depths": [1] * 4, "embed_dim": 4, "num_heads": [1] * 4},
}


def pyramid(family, folder):
    config = transformers.AutoConfig.for_model(family, **PYRAMIDS[family])
    return saved(transformers.AutoModel.from_config(config), folder, size=224)


@pytest.mark.parametrize("family", PYRAMIDS)
def test_networks_whose_maps_shrink_from_stage_to_stage(family, tmp_path):
    folder = pyramid(family, tmp_path)
    pixels = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)
    assert backbone(folder)(pixels).shape == (2, 32)

    spec = feature_spec(str(folder), "layers")
    encoder = ImageEncoder(spec, folder)
    pixels = pixels[:, : spec.size, : spec.size]
    _, maps = encoder.network(pixels.permute(0, 3, 1, 2).float(), True)
    sides = [stage.shape[2] for stage in maps]
    assert sides == [stage.shape[3] for stage in maps] == sorted(sides, reverse=True)
    assert sides[0] > sides[-1] >= 4 and maps[-1].shape[1] == 32
    vectors = encoder(pixels)
    assert vectors.isfinite().all()
    torch.testing.assert_close(encoder(pixels[1:]), vectors[1:], atol=1e-2, rtol=0)


def test_a_model_trained_on_misread_stages_keeps_its_vectors_and_its_own_cache(tmp_path):
    spec = feature_spec(str(pyramid("pvt", tmp_path)), "layers")
    earlier = spec.model_copy(update={"version": 1})
    _, maps = ImageEncoder(earlier, tmp_path).network(torch.zeros(1, 3, 224, 224), True)
    assert maps[0].shape == (1, 8, 1, 1) and earlier.fingerprint != spec.fingerprint


def test_a_network_that_cannot_be_converted_is_refused_with_the_cause():
    class Airy(torch.nn.Module):
        def forward(self, pixels):
            return torch.special.airy_ai(pixels)

    with pytest.raises(NovelpairError, match=r"cannot be converted to ONNX: .*airy_ai"):
        to_onnx(Airy(), {"pixels": torch.ones(3, 2)}, ["vectors"])
