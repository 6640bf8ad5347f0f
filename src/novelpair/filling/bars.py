"""How sure a cell must be to be filled."""

from collections.abc import Mapping, Sequence

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import fold

USUAL_BAR = 0.9

MinPrecision = float | Mapping[str, float]
"""One bar for every field, or one for each by name. The name "*" stands for the fields that are not named."""


def parse_precisions(entries: Sequence[str] | None) -> dict[str, float] | None:
    """Each entry is C=P for one field, or P for those that are not named, which comes under "*"."""
    precisions: dict[str, float] = {}
    for entry in entries or ():
        name, _, share = entry.rpartition("=")
        name = name.strip() or "*"
        if fold(name) in map(fold, precisions):
            raise NovelpairError(f'--min-precision "{entry}" repeats an earlier one. Give each field one precision.')
        try:
            precisions[name] = float(share)
        except ValueError:
            raise NovelpairError(
                f'--min-precision is "{entry}". Give a share such as 0.9, or one for a column such as colour=0.9.'
            ) from None
    return precisions or None


def bars_by_field(wanted: MinPrecision | None, fields: Sequence[Field]) -> dict[str, float]:
    given = dict(wanted) if isinstance(wanted, Mapping) else {"*": USUAL_BAR if wanted is None else wanted}
    for bar in given.values():
        if not 0 <= bar < 1:
            raise NovelpairError(f"--min-precision is {bar}. Give a share from 0 to below 1, such as 0.9.")
    bars = dict.fromkeys((field.name for field in fields), given.pop("*", USUAL_BAR))
    by_folded = {fold(name): name for name in bars}
    for name, bar in given.items():
        if fold(name) not in by_folded:
            raise NovelpairError(f'--min-precision names "{name}", which is no field. {suggestion(name, bars)}')
        bars[by_folded[fold(name)]] = bar
    return bars
