"""What to train."""

from dataclasses import dataclass

from novelpair.backbones.spec import FeatureSpec
from novelpair.methods.base import Method
from novelpair.methods.settings import Settings
from novelpair.pairs.new_share import NewShare


@dataclass(frozen=True)
class Request:
    kind: type[Method]
    settings: Settings
    features: FeatureSpec | None = None
    seed: int = 0
    device: str = "cpu"
    group: str | None = None
    new_share: NewShare = "auto"
    also_select: tuple[str, ...] = ()
    """Further validation metrics, whose best checkpoints are kept too."""
