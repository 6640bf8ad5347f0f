"""What to train."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from novelpair.backbones.spec import FeatureSpec
from novelpair.pairs.new_share import NewShare

if TYPE_CHECKING:
    from novelpair.methods.base import Method
    from novelpair.methods.settings import Settings


@dataclass(frozen=True)
class Request:
    """`kind` and `settings` are those of the method that learns the photos."""

    kind: "type[Method]"
    settings: "Settings"
    features: FeatureSpec | None = None
    seed: int = 0
    device: str = "cpu"
    group: str | None = None
    new_share: NewShare = "auto"
    also_select: tuple[str, ...] = ()
    """Further validation metrics, whose best checkpoints are kept too."""
    closed: tuple[str, ...] = ()
    """The fields that take no new value from the text."""

    @property
    def method_name(self) -> str:
        return self.kind.name

    @property
    def many_fields(self) -> bool:
        return self.kind.many_fields

    @property
    def cross_validated(self) -> bool:
        return self.kind.cross_validated

    @property
    def given_settings(self) -> dict[str, Any]:
        """Without those that are left for validation to choose."""
        from novelpair.methods.recipes import left_open

        return self.settings.model_dump(exclude=left_open(self.kind, self.settings))


@dataclass(frozen=True)
class TextRequest:
    """For `auto` on rows without photos. It needs no method, and so no torch."""

    seed: int = 0
    group: str | None = None
    new_share: NewShare = "auto"
    closed: tuple[str, ...] = ()
    given_settings: dict[str, Any] = field(default_factory=dict)
    """An earlier model's, which are kept for the day when there are photos."""

    method_name = "auto"
    many_fields = True
    cross_validated = True
    features = None
    device = "cpu"


AnyRequest = Request | TextRequest
