"""What the routes' query parameters share."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant

MOST_RESULTS = 200


def _names(dependant: Dependant) -> set[str]:
    own = {parameter.alias for parameter in dependant.query_params}
    return own.union(*map(_names, dependant.dependencies))


async def unknown_parameters(request: Request) -> list[str]:
    """Those that the route does not take. They are not refused, so that a newer client still gets its reply."""
    known = _names(request.scope["route"].dependant)
    return [name for name in request.query_params if name not in known]


UnknownParameters = Annotated[list[str], Depends(unknown_parameters)]
