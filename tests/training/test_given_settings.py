"""A method's `scoring_choices` replace only the settings that the user left open, by whichever route it is trained."""

import json

import pytest

import novelpair
from novelpair.methods import registry
from novelpair.methods.visprod import VisProd

SMALL = {"epochs": 5, "hidden_size": 32, "learning_rate": 0.02}


class MixedSettings(VisProd.settings_type):
    mix: float = 0.0
    power: float = 1.0


class Mixed(VisProd):
    """Its score is useless unless `mix` is 1, so validation always prefers that."""

    name = "mixed"
    settings_type = MixedSettings

    def scoring_choices(self):
        return [{"mix": 0.0, "power": 2.0}, {"mix": 1.0, "power": 2.0}]

    def score(self, images, pairs):
        return (2 * self.settings.mix - 1) * super().score(images, pairs) ** self.settings.power


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", {"mixed": Mixed})


@pytest.mark.parametrize(("given", "mix"), [({}, 1), ({"mix": 0}, 0), ({"mix": 0.25}, 0.25)])
def test_train_and_training_again(vectors, given, mix):
    model = novelpair.train(vectors, method="mixed", settings=SMALL | given)
    again = novelpair.train(vectors, previous=model)
    for settings in model.head.settings, again.head.settings:
        assert (settings["mix"], settings["power"]) == (mix, 2)


def test_a_benchmark_keeps_an_ablation_apart_from_the_run_that_chooses(vectors, tmp_path):
    for given in {}, {"mix": 0}:
        novelpair.benchmark(vectors, methods=["mixed"], seeds=1, settings=SMALL | given, out=tmp_path)
    runs = [json.loads(path.read_text()) for path in (tmp_path / "runs").iterdir()]
    assert sorted(run["chosen_settings"]["mix"] for run in runs) == [0, 1]


def test_tune_and_its_recipe(vectors, tmp_path):
    chooses = novelpair.tune(vectors, method="mixed", trials=1, settings=SMALL, out=tmp_path / "open")
    ablated = novelpair.tune(vectors, method="mixed", trials=1, settings=SMALL | {"mix": 0}, out=tmp_path / "given")
    assert chooses.figure > ablated.figure + 5
    for tuning, mix in (chooses, 1), (ablated, 0):
        assert novelpair.train(vectors, method="mixed", recipe=tuning.recipe).head.settings["mix"] == mix
