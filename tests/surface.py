"""Lists the public surface that the guides show.

After a deliberate addition: python tests/surface.py > tests/stored/surface.json
"""

import dataclasses
import inspect
import json
import re
import typing
from pathlib import Path

import pydantic
import typer

import novelpair
from novelpair.cli.main import app
from novelpair.methods.base import Stage, Task
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.registry import methods
from novelpair.server.app import create_app


def _members(value, name, lines):
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            position = "" if parameter.kind == parameter.KEYWORD_ONLY else f"{place}: "
            lines.add(f"{name}({position}{parameter.replace(annotation=parameter.empty)})")
        _members(value.__annotations__.get("return"), "", lines)
    for part in typing.get_args(value):
        _members(part, "", lines)
    if inspect.isclass(value) and value.__module__.startswith("novelpair") and value.__name__ not in lines:
        lines.add(name := value.__name__)
        fields = (
            {field.name: field.type for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else {}
        )
        if issubclass(value, pydantic.BaseModel):
            fields = {key: field.annotation for key, field in value.model_fields.items()}
        for key, member in (dict(vars(value)) | fields).items():
            if not key.startswith(("_", "model_config")):
                lines.add(f"{name}.{key}")
                _members(member.fget if isinstance(member, property) else member, f"{name}.{key}", lines)


def surface():
    lines = {f"novelpair.{name}" for name in novelpair.__all__}
    for name in novelpair.__all__:
        _members(getattr(novelpair, name), name, lines)
    for kind in Task, Stage, Batch, Examples:  # What a user's own method receives and returns.
        _members(kind, kind.__name__, lines)
    for verb, command in typer.main.get_command(app).commands.items():
        lines |= {f"$ {verb} {parameter.opts[0]}" for parameter in command.params}
    built_in = (kind for kind in methods().values() if kind.__module__.startswith("novelpair.methods"))
    lines |= {
        f"--method {kind.name} --set {setting}" for kind in built_in for setting in kind.settings_type.model_fields
    }
    for path, verbs in create_app(None, None).openapi()["paths"].items():
        for verb, route in verbs.items():
            lines |= {
                f"{verb} {path} {parameter['name']}".strip()
                for parameter in [{"name": ""}, *route.get("parameters", [])]
            }
    return sorted(lines)


def shown_in_the_guides(lines):
    """Those whose every name stands in a guide's code."""
    root = Path(__file__).parents[1]
    pages = [page.read_text() for page in [root / "README.md", *root.glob("docs/*.md")] if page.name != "api.md"]
    names = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", "\n".join(pages), re.DOTALL))))
    return [line for line in lines if set(re.findall(r"(?<![\w-])[a-z_-][\w-]*", line.partition("=")[0])) <= names]


if __name__ == "__main__":
    print(json.dumps(shown_in_the_guides(surface()), indent=0))
