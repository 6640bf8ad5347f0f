"""`--input-size`."""

import pytest
import torch
from PIL import Image

from novelpair import NovelpairError
from novelpair.backbones.choosing import choose_backbone


@pytest.fixture(scope="module")
def vit(once):
    def make(folder):
        from transformers import ViTConfig, ViTModel

        torch.manual_seed(0)
        config = ViTConfig(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128)
        ViTModel(config).save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text('{"size": 224}')

    return str(once("small-vit", make))


def test_a_transformers_input_follows_the_photos(vit, tiny, tmp_path):
    def size(backbone, side, asked=None):
        Image.new("RGB", (side // 2, side)).save(tmp_path / "photo.jpg")
        return choose_backbone(backbone, "layers", "fp32", [str(tmp_path / "photo.jpg")], asked).spec.size

    assert [size(vit, side) for side in (80, 170, 3000)] == [144, 176, 224]
    assert [size(tiny, 3000), size(tiny, 80, 96), size(vit, 80, 320)] == [160, 96, 320]
    with pytest.raises(NovelpairError, match="--input-size 96"):
        size(vit, 80, 100)
