"""Typed settings, each with its default and the range that `tune` searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from novelpair.errors import NovelpairError, check_choice, suggestion


@dataclass(frozen=True)
class LogRange:
    """Tells `tune` to search a setting between two positive values, uniformly in the logarithm.

    Attributes:
        low: The smallest value.
        high: The largest value.

    Example:
        margin: Annotated[float, LogRange(0.01, 10)] = 0.5
    """

    low: float
    high: float


class OneOf:
    """Tells `tune` to search a setting among a few values.

    Example:
        layers: Annotated[int, OneOf(1, 2, 3)] = 2
    """

    def __init__(self, *values: Any) -> None:
        """List the values.

        Args:
            *values: The values to try.
        """
        self.values = values


Share = Annotated[float, Field(ge=0, lt=1)]
Metric = Literal["auc", "hm", "harmonic", "closed", "ausuc", "last"]


class Settings(BaseModel):
    """What every method has."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    world: Literal["closed", "open"] = "closed"
    """The candidates during validation."""
    select: Metric = "auc"
    """The validation figure that picks the checkpoint, or last. harmonic, closed and ausuc are Causal's."""
    select_balanced: bool = False
    """Average Causal's figures over pairs rather than images."""

    before_added: ClassVar[dict[str, Any]] = {}
    """For each setting that came after a release, the value with which the method behaves as it did before."""

    def training_choices(self) -> list[dict[str, Any]]:
        """The values to try for the settings that were left open. Each is trained, and validation picks one."""
        return [{}]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check and convert values, which may be strings from a command line."""
        for name in values:
            check_choice("setting", name, cls.model_fields)
        try:
            return cls.model_validate({name: None if value == "none" else value for name, value in values.items()})
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if not first["loc"]:
                raise NovelpairError(reason) from None
            name = str(first["loc"][0])
            hint = f"The default is {cls.model_fields[name].default}."
            if first["type"] == "literal_error":
                hint = suggestion(str(first["input"]), first["ctx"]["expected"].split("'")[1::2])
            raise NovelpairError(f'Setting {name} cannot be "{values[name]}": {reason.lower()}. {hint}') from None

    @classmethod
    def ranges(cls) -> dict[str, LogRange | OneOf]:
        """A subclass that redeclares a setting only to change its default keeps the inherited range."""
        return {
            name: note
            for owner in reversed(cls.__mro__)
            for name, field in getattr(owner, "model_fields", {}).items()
            for note in field.metadata
            if isinstance(note, LogRange | OneOf)
        }

    @classmethod
    def description(cls, name: str) -> str:
        fields = (getattr(owner, "model_fields", {}).get(name) for owner in cls.__mro__)
        return next((field.description for field in fields if field and field.description), "")


class DescentSettings(Settings):
    """What every method that learns by gradient descent has."""

    standardize: bool | None = None
    """Scale each feature to zero mean and unit variance. By default, only `layers` features."""
    learning_rate: Annotated[PositiveFloat, LogRange(3e-5, 3e-3)] = 1e-3
    weight_decay: Annotated[NonNegativeFloat, LogRange(1e-6, 1e-2)] = 5e-5
    batch_size: Annotated[int, Field(ge=2)] = 256
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = "adam"
    epochs: PositiveInt | None = None
    """Train exactly this long and keep the best checkpoint. By default, stop when validation stalls."""


class TrainedSettings(DescentSettings):
    """The settings of a method that trains until validation stalls. Subclass it to add your own.

    Attributes:
        learning_rate: The optimiser's step size.
        weight_decay: The optimiser's penalty on large weights.
        batch_size: The images in one step.
        optimizer: "adam", "adamw", "sgd" or "nesterov".

    Example:
        class MySettings(TrainedSettings):
            margin: Annotated[float, LogRange(0.01, 10)] = 0.5
    """

    patience: PositiveInt = 400
    """Steps without a better validation figure before stopping; at least five epochs and a third of all steps."""
    max_steps: PositiveInt = 4000
    """Where training stops if validation never stalls; at least 15 epochs."""


class WordSettings(TrainedSettings):
    """What methods with a vector for each attribute and object have."""

    words: str = "random"
    """Initial word vectors: random, a GloVe-format file, or a text encoder's name or folder."""
    embedding_size: PositiveInt = 300
