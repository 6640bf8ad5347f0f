import numpy as np
import pytest
from PIL import Image
from samples import contents

import novelpair
from novelpair.scenes.scene import COLOURS, Scene


def test_rendering_is_seeded_and_resumes(tmp_path):
    data = novelpair.read_dataset(novelpair.render(tmp_path, per_pair=1, seed=3))
    assert (len(data), data.vocabulary.shape) == (24, (8, 3))
    for path, (colour, _) in zip(data.paths, data.vocabulary.decode(data.labels), strict=True):
        pixels = np.asarray(Image.open(path)).reshape(-1, 3).astype(int)
        assert 70 < pixels.mean() < 170, "lit"
        if colour in ("red", "green", "blue"):
            assert pixels[np.ptp(pixels, axis=1) > 30].mean(axis=0).argmax() == np.argmax(COLOURS[colour])
    before = contents(tmp_path)
    (tmp_path / "images/red_cube_00000.png").unlink()
    novelpair.render(tmp_path, per_pair=1, seed=3)
    assert contents(tmp_path) == before
    with pytest.raises(novelpair.NovelpairError, match="rendered with seed 3"):
        novelpair.render(tmp_path, per_pair=1)


def test_scenes_vary():
    scenes = [Scene.draw("red", "cube", 0, index) for index in range(40)]
    assert len({(scene.size, scene.material) for scene in scenes}) == 4 and len({scene.yaw for scene in scenes}) == 40
