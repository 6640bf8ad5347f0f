"""One AO-CLEVr scene (Atzmon et al. 2020): a single object on a grey floor under three lamps.

Colours, sizes, placement and jitter are those of the CLEVR generator (Johnson et al. 2017).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import import_extra

COLOURS = {
    "blue": (42, 75, 215),
    "brown": (129, 74, 25),
    "cyan": (41, 208, 208),
    "gray": (87, 87, 87),
    "green": (29, 105, 20),
    "purple": (129, 38, 192),
    "red": (173, 35, 35),
    "yellow": (255, 238, 51),
}
SHAPES = ("cube", "cylinder", "sphere")
SIZES = {"small": 0.35, "large": 0.7}
MATERIALS = ("rubber", "metal")
PIXELS = 96
SAMPLES = 16

_CAMERA = np.array([7.48, -6.51, 5.34])
# Narrower than CLEVR's 49 degrees, so that a small object keeps a shape at 96 pixels. The camera
# turns part of the way toward the object to keep it in the frame.
_FIELD_OF_VIEW, _FOLLOW = 24.0, 0.7
# Key, fill and back lamp: position, half-width, radiance. Wide lamps keep metal from speckling the floor.
_LAMPS = (
    ((6.4, -2.9, 7.2), 3.0, (3.2, 3.05, 2.8)),
    ((-4.7, -4.0, 5.0), 2.4, (0.85, 0.9, 1.05)),
    ((-1.2, 2.6, 7.8), 2.4, (1.1, 1.1, 1.1)),
)
_LAMP_REACH = 2.0  # Lamps grow and recede by this factor, so that none stands before the camera.


@dataclass(frozen=True)
class Scene:
    colour: str
    shape: str
    size: str
    material: str
    position: NDArray[np.float64]
    yaw: float
    camera: NDArray[np.float64]
    lamps: NDArray[np.float64]
    noise_seed: int

    @classmethod
    def draw(cls, colour: str, shape: str, seed: int, index: int) -> "Scene":
        """The scene depends on its arguments alone, so a larger set begins with a smaller one."""
        random = np.random.default_rng([seed, list(COLOURS).index(colour), SHAPES.index(shape), index])
        return cls(
            colour,
            shape,
            size=str(random.choice(list(SIZES))),
            material=str(random.choice(MATERIALS)),
            position=random.uniform(-3, 3, 2),
            yaw=random.uniform(0, 360),
            camera=_CAMERA + random.uniform(-0.5, 0.5, 3),
            lamps=np.array([lamp[0] for lamp in _LAMPS]) + random.uniform(-1, 1, (3, 3)),
            noise_seed=int(random.integers(2**16)),
        )

    def render(self) -> NDArray[np.uint8]:
        """[96, 96, 3] sRGB pixels, path-traced on every core."""
        mitsuba = import_extra("mitsuba", "render")
        mitsuba.set_variant("scalar_rgb")
        transform = mitsuba.ScalarTransform4f
        # Either option would reorder the lamps from one load to the next, and so change the noise.
        scene = mitsuba.load_dict({**self._stage(transform), **self._object(transform)}, parallel=False, optimize=False)
        light = np.clip(np.array(mitsuba.render(scene, seed=self.noise_seed)), 0, 1)
        encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        return np.rint(255 * encoded).astype(np.uint8)

    def _stage(self, transform: Any) -> dict[str, Any]:
        target = [*(_FOLLOW * self.position).tolist(), 0.4]
        stage: dict[str, Any] = {
            "type": "scene",
            # Fixed blocks and a box filter make the pixels independent of the number of cores.
            "integrator": {"type": "path", "max_depth": 3, "block_size": 16},
            "sensor": {
                "type": "perspective",
                "fov": _FIELD_OF_VIEW,
                "to_world": transform().look_at(self.camera.tolist(), target, [0, 0, 1]),
                "film": {"type": "hdrfilm", "width": PIXELS, "height": PIXELS, "rfilter": {"type": "box"}},
                "sampler": {"type": "ldsampler", "sample_count": SAMPLES},
            },
            "floor": {"type": "rectangle", "to_world": transform().scale(60), "bsdf": _matte((0.3, 0.3, 0.3))},
            "sky": {"type": "constant", "radiance": _rgb((0.25, 0.25, 0.25))},
        }
        for number, (place, (_, half_width, radiance)) in enumerate(zip(self.lamps, _LAMPS, strict=True)):
            stage[f"lamp{number}"] = {
                "type": "rectangle",
                "to_world": transform()
                .scale(_LAMP_REACH)
                .look_at(place.tolist(), [0, 0, 0], [0, 0, 1])
                .scale(half_width),
                "emitter": {"type": "area", "radiance": _rgb(radiance)},
            }
        return stage

    def _object(self, transform: Any) -> dict[str, Any]:
        # CLEVR hands these values to its renderer as linear colours.
        colour = tuple(channel / 255 for channel in COLOURS[self.colour])
        shiny = {"type": "roughconductor", "distribution": "ggx", "alpha": 0.15, "specular_reflectance": _rgb(colour)}
        surface = shiny if self.material == "metal" else _matte(colour)
        radius = SIZES[self.size] / (math.sqrt(2) if self.shape == "cube" else 1)
        pose = transform().translate([*self.position.tolist(), radius]).rotate([0, 0, 1], self.yaw).scale(radius)
        if self.shape != "cylinder":
            return {"object": {"type": self.shape, "to_world": pose, "bsdf": surface}}
        return {
            "side": {"type": "cylinder", "p0": [0, 0, -1], "p1": [0, 0, 1], "to_world": pose, "bsdf": surface},
            "top": {"type": "disk", "to_world": pose.translate([0, 0, 1]), "bsdf": surface},
        }


def _rgb(colour: tuple[float, ...]) -> dict[str, Any]:
    return {"type": "rgb", "value": list(colour)}


def _matte(colour: tuple[float, ...]) -> dict[str, Any]:
    return {"type": "diffuse", "reflectance": _rgb(colour)}
