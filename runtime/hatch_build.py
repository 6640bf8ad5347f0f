"""Puts the package's source in the wheel, without the demo images.

The source lies outside this folder, and Hatch's own setting for that cannot leave files out.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LEFT_OUT = {"demo", "__pycache__"}


class IncludeSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout = Path(self.root).parent
        for path in (checkout / "src" / "novelpair").iterdir():
            if path.name not in LEFT_OUT:
                build_data["force_include"][str(path)] = f"novelpair/{path.name}"
        build_data["extra_metadata"][str(checkout / "LICENSE")] = "LICENSE"
