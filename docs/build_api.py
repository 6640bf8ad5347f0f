"""Builds api.md from the docstrings of the public API. Run `python docs/build_api.py` after changing one.

The API is `novelpair.__all__`, and the classes that its annotations mention. The source is parsed, not imported, so
signatures appear as they were written.
"""

import ast
import copy
import functools
import re
import textwrap
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import novelpair

PAGE = Path(__file__).with_name("api.md")
SOURCE = Path(novelpair.__file__).parents[1]
# Public annotations mention these, but users neither build them nor rely on their members.
INTERNAL = {"Engine", "FeatureSpec", "Partners", "Settings", "TrainedHead", "Vocabulary"}
INTRODUCTION = """# API reference

Functions and classes whose heading begins with `novelpair.` are imported from the package itself. The other classes
are what those return or take. `python docs/build_api.py` builds this page from the docstrings."""


@dataclass(frozen=True)
class Definition:
    module: str
    node: ast.FunctionDef | ast.ClassDef


@functools.cache
def parse(module: str) -> ast.Module:
    path = SOURCE.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text("utf-8"))


@functools.cache
def find(module: str, name: str) -> Definition | None:
    """The function or class of ours that a name means in a module."""
    for node in parse(module).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return Definition(module, node)
    for statement in ast.walk(parse(module)):
        if not isinstance(statement, ast.ImportFrom) or not (statement.module or "").startswith("novelpair."):
            continue
        if any(alias.name == name for alias in statement.names):
            return find(str(statement.module), name)
    return None


def sections(node: ast.FunctionDef | ast.ClassDef) -> dict[str, str]:
    """A docstring's sections by title. The opening text has an empty title."""
    parts = re.split(
        r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n", ast.get_docstring(node) or "", flags=re.M
    )
    found = {"": parts[0].strip()}
    for title, text in zip(parts[1::2], parts[2::2], strict=True):
        found[title] = textwrap.dedent(text).strip()
    return found


def entries(section: str) -> dict[str, str]:
    """The descriptions in an Args or Attributes section, by name."""
    found = {}
    for entry in re.split(r"\n(?=\S)", section):
        name, _, description = entry.partition(":")
        if name:
            found[name.lstrip("*")] = " ".join(description.split())
    return found


def arguments(function: ast.FunctionDef) -> list[ast.arg]:
    listed = function.args
    every = [*listed.posonlyargs, *listed.args, listed.vararg, *listed.kwonlyargs, listed.kwarg]
    return [argument for argument in every if argument and argument.arg not in ("self", "cls")]


def methods(owner: ast.ClassDef) -> list[ast.FunctionDef]:
    """The public methods and properties. A constructor is public if it has a docstring."""
    found = []
    for node in owner.body:
        if not isinstance(node, ast.FunctionDef):
            continue
        if not node.name.startswith("_") or (node.name == "__init__" and ast.get_docstring(node)):
            found.append(node)
    return found


@dataclass(frozen=True)
class Field:
    annotation: ast.expr
    description: str


def fields(module: str, owner: ast.ClassDef) -> dict[str, Field]:
    """The public fields, with inherited ones. Each is described under Attributes, or by a string below it."""
    found: dict[str, Field] = {}
    for base in owner.bases:
        parent = find(module, ast.unparse(base))
        if parent and isinstance(parent.node, ast.ClassDef):
            found |= fields(parent.module, parent.node)
    for node, following in pairwise([*owner.body, ast.Pass()]):
        if not isinstance(node, ast.AnnAssign) or ast.unparse(node.target).startswith("_"):
            continue
        description = ""
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            description = " ".join(str(following.value.value).split())
        found[ast.unparse(node.target)] = Field(node.annotation, description)
    for name, description in entries(sections(owner).get("Attributes", "")).items():
        if name in found:
            found[name] = Field(found[name].annotation, description)
    return found


def mentioned_names(definition: Definition) -> list[str]:
    """Every name in the annotations of a definition's public parts."""
    annotations: list[ast.expr | None] = []
    if isinstance(definition.node, ast.ClassDef):
        functions = methods(definition.node)
        annotations += [field.annotation for field in fields(definition.module, definition.node).values()]
    else:
        functions = [definition.node]
    for function in functions:
        annotations += [argument.annotation for argument in arguments(function)]
        annotations.append(function.returns)
    text = " ".join(ast.unparse(annotation) for annotation in annotations if annotation)
    return re.findall(r"\w+", text)


def public_api() -> list[Definition]:
    """The package's functions, then its classes, then the classes that those lead to."""
    found = []
    for name in sorted(novelpair.__all__, key=lambda name: (name[0].isupper(), name)):
        definition = find("novelpair", name)
        assert definition, f"novelpair/__init__.py does not import {name} for type checkers."
        found.append(definition)
    for definition in found:  # The list grows as classes are found.
        for name in mentioned_names(definition):
            if name in INTERNAL or name.startswith("_"):
                continue
            other = find(definition.module, name)
            if other and isinstance(other.node, ast.ClassDef) and other not in found:
                found.append(other)
    return found


def function_faults(name: str, function: ast.FunctionDef) -> list[str]:
    faults = []
    if not ast.get_docstring(function):
        faults.append(f"{name} has no docstring")
    described = entries(sections(function).get("Args", ""))
    parameters = [argument.arg for argument in arguments(function)]
    faults += [f"{name} does not describe {parameter}" for parameter in parameters if not described.get(parameter)]
    faults += [f"{name} has no parameter {parameter}" for parameter in described if parameter not in parameters]
    return faults


def documentation_faults(definition: Definition) -> list[str]:
    """What the docstrings leave out, or describe although it does not exist."""
    node = definition.node
    if isinstance(node, ast.FunctionDef):
        return function_faults(node.name, node)
    faults = []
    if not ast.get_docstring(node):
        faults.append(f"{node.name} has no docstring")
    for name, field in fields(definition.module, node).items():
        if not field.description:
            faults.append(f"{node.name} does not describe {name}")
    for method in methods(node):
        faults += function_faults(f"{node.name}.{method.name}", method)
    return faults


def signature(function: ast.FunctionDef) -> str:
    """With defaults, and without the annotations of parameters, which their descriptions make needless."""
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    returns = returns.replace("'", "")
    if any("property" in ast.unparse(decorator) for decorator in function.decorator_list):
        return function.name + returns
    bare = copy.deepcopy(function)
    bare.args.args = [argument for argument in bare.args.args if argument.arg not in ("self", "cls")]
    for argument in arguments(bare):
        argument.annotation = None
    text = f"{function.name}({ast.unparse(bare.args)}){returns}"
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def code(text: str) -> str:
    return f"```python\n{text}\n```"


def bullets(descriptions: dict[str, str]) -> str:
    return "\n".join(f"- `{name}`: {description}".rstrip() for name, description in descriptions.items())


def describe(heading: str, definition: Definition) -> list[str]:
    """The paragraphs of one entry."""
    node = definition.node
    parts = sections(node)
    paragraphs = [heading]
    if isinstance(node, ast.FunctionDef):
        paragraphs.append(code(signature(node)))
        descriptions = entries(parts.get("Args", ""))
    else:
        descriptions = entries(parts.get("Attributes", ""))
        descriptions |= {name: field.description for name, field in fields(definition.module, node).items()}
    paragraphs += [parts[""], bullets(descriptions)]
    for title, text in parts.items():
        if title in ("Returns", "Yields", "Raises"):
            paragraphs.append(f"**{title}:** {text}")
        elif title.startswith("Example"):
            paragraphs += [f"**{title}:**", code(text)]
    if isinstance(node, ast.ClassDef):
        for method in methods(node):
            paragraphs += describe(f"### `{node.name}.{method.name}`", Definition(definition.module, method))
    return [paragraph for paragraph in paragraphs if paragraph]


def build() -> str:
    paragraphs = [INTRODUCTION]
    for definition in public_api():
        name = definition.node.name
        prefix = "novelpair." if name in novelpair.__all__ else ""
        paragraphs += describe(f"## `{prefix}{name}`", definition)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), "utf-8")
