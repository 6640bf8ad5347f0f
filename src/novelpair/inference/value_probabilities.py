"""The probability of every value of every field, for work that ranks images: search and the review of labels."""

import numpy as np

from novelpair.inference.guessing import Guessed
from novelpair.inference.probabilities import Calibration, Scaling, log_softmax
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT


def scalings_by_field(calibration: Calibration, schema: Schema) -> dict[str, Scaling]:
    scalings = {field.name: calibration.others.get(field.name, Scaling()) for field in schema.others}
    if schema.object:
        scalings[schema.object] = calibration.object
    if schema.attribute:
        scalings[schema.attribute] = calibration.attribute
    return scalings


def value_log_probabilities(guessed: Guessed, calibration: Calibration, schema: Schema) -> dict[str, np.ndarray]:
    """[N, V] for each field, at its temperature. The floor is left out, because it makes unlike images look alike."""
    logits = dict(guessed.other_logits)
    for name, column in (schema.object, OBJECT), (schema.attribute, ATTRIBUTE):
        if name:
            logits[name] = np.log(np.maximum(guessed.posterior.marginals[column], 1e-30))
    multi_valued = {field.name for field in schema.others if field.multi_valued}
    log_probabilities = {}
    for name, scaling in scalings_by_field(calibration, schema).items():
        scaled = logits[name].astype(np.float64) / scaling.temperature
        log_probabilities[name] = -np.logaddexp(0, -scaled) if name in multi_valued else log_softmax(scaled)
    return log_probabilities
