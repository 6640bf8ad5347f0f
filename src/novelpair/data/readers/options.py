"""What the user said about how to read a table, and the columns to look for in it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from novelpair.data.headers import Role, named, plain_header, unmarked
from novelpair.data.row import Rows
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike
from novelpair.labels.schema import Schema

_USUAL_TITLES = (
    "title", "name", "product name", "product title", "product display name", "item name", "item title", "post title",
    "Titel", "Produktname", "Artikelname", "Bezeichnung", "Artikelbezeichnung", "titre", "nom", "nom du produit",
    "título", "nombre", "titolo", "nome", "naam", "namn", "nazwa", "имя", "название", "наименование",
    "名前", "商品名", "名称",
)  # fmt: skip
_USUAL_TEXT = (
    *_USUAL_TITLES,
    "short description", "description", "product description", "item description", "long description", "Body (HTML)",
    "Kurzbeschreibung", "Beschreibung", "description courte", "descripción corta", "descripción", "breve descrizione",
    "descrizione", "descrição", "beschrijving", "omschrijving", "beskrivning", "opis", "описание", "説明", "描述",
)  # fmt: skip


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_dataset`. What is not given comes from `schema`, or from the usual headers."""

    path_column: str | None = None
    attribute_column: str | Sequence[str] | None = None
    object_column: str | None = None
    field: str | Sequence[str] | None = None
    split_column: str | None = None
    multi_valued: str | Sequence[str] | None = None
    value_separator: str | None = None
    text_column: str | Sequence[str] | None = None
    no_text: bool = False
    no_photos: bool = False
    blank_word: str | Sequence[str] | None = None
    values: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    images_root: PathLike | None = None
    encoding: str | None = None
    sheet_name: str | None = None
    download: bool = False
    attributes: Sequence[str] = ()
    schema: Schema | None = None
    needs_labels: bool = True
    """False for a table to tag or to fill, and for one of corrections."""
    strict: bool = False
    """Whether a table to tag or to fill is refused if it has no rows, or lacks text that the model reads."""
    amend: Callable[[Rows], None] | None = None
    """Changes a table's labels before they become a data set."""

    @property
    def names_columns(self) -> bool:
        labels = self.object_column or self.attribute_column or self.field or self.multi_valued
        return bool(labels or self.path_column or self.split_column or self.text_column)

    @property
    def named_fields(self) -> list[str]:
        """Those that the user chose. `multi_valued` and `values` only add to a choice."""
        return [*as_list(self.object_column), *as_list(self.attribute_column), *as_list(self.field)]

    @property
    def skips_photos(self) -> bool:
        """A model remembers this choice, until the user asks for photos."""
        asks_for_photos = self.path_column or self.no_text
        return self.no_photos or bool(self.schema and self.schema.no_photos and not asks_for_photos)

    def field_roles(self) -> dict[str, tuple[Role, bool]]:
        """How to find each label column, and whether it is multi-valued. The pair's are "object" and "attribute"."""
        model = self.schema
        sets = {plain_header(name): name for name in as_list(self.multi_valued)}
        if plain_header(self.object_column or "") in sets:
            raise NovelpairError(
                f'The object column "{self.object_column}" cannot be multi-valued. Make it an attribute column.'
            )
        listed = set(map(plain_header, self.values))
        roles: dict[str, tuple[Role, bool]] = {}
        taken = set()

        def add(name: str, role: str | None, how: Role, is_set: bool = False) -> None:
            if plain_header(name) in listed:  # Its column may be missing.
                how = Role(name, is_named=True)
            roles[role or f'column "{name}"'] = how, is_set
            taken.add(plain_header(name))

        if self.object_column:
            add(self.object_column, "object", named(self.object_column))
        attributes = as_list(self.attribute_column)
        attributes += [name for key, name in sets.items() if key not in map(plain_header, attributes)]
        remembered_sets = [column.name for column in model.fields if column.multi_valued] if model else []
        for name in attributes:
            is_set = plain_header(name) in sets or name in remembered_sets
            add(name, None if is_set or "attribute" in roles else "attribute", named(name), is_set)
        remembered = {plain_header(column.name) for column in model.fields} if model else set()
        for name in sorted(as_list(self.field)):
            if plain_header(name) not in taken | remembered:
                add(name, None, named(name))
        for column in model.fields if model else ():
            role = {model.object: "object", model.attribute: "attribute"}.get(column.name) if model else None
            if role not in roles and plain_header(column.name) not in taken:
                add(column.name, role, Role(column.name, self.needs_labels and bool(role)), column.multi_valued)
        for name in self.values:
            if plain_header(name) not in taken:
                add(name, None, named(name))
        if not model and self.needs_labels and not self.field:
            usual = Role(required=not roles), False
            roles.setdefault("attribute", usual)
            roles.setdefault("object", usual)
        return roles

    def input_roles(self) -> dict[str, Role]:
        """The paths, the splits and the text."""
        model = self.schema or Schema()
        text_alone = model.text[0] if model.text and (self.skips_photos or not model.path) else None
        path = Role(model.path, required=True, stands_in_for=None if self.no_text else text_alone)
        roles = {
            "path": named(self.path_column) if self.path_column else path,
            "split": named(self.split_column) if self.split_column else Role(model.split),
        }
        if self.text_column and self.no_text:
            raise NovelpairError("--text-column and --no-text contradict each other. Give one of them.")
        if self.no_photos and self.no_text:
            raise NovelpairError("--no-photos and --no-text leave nothing to read. Give one of them.")
        for name in as_list(self.text_column):
            roles[f"text {name}"] = Role(name, required=True, is_named=True, is_text=True)
        if not self.text_column and not self.no_text and (model.text or not self.schema):
            roles |= {f"text {name}": Role(name, is_text=True) for name in (*model.text, *_USUAL_TEXT)}
        return roles


def is_usual_title(header: str) -> bool:
    return unmarked(header) in map(unmarked, _USUAL_TITLES)


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))
