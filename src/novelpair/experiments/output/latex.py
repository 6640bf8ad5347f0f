"""Text, headings and methods' names as a paper prints them."""

import re

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}
_TITLES = {
    "auc": "AUC",
    "exact_auc": "Exact AUC",
    "ausuc": "AUSUC",
    "best_seen": "Seen",
    "best_unseen": "Unseen",
    "best_hm": "HM",
    "hm": "HM",
    "attribute_accuracy_at_max_bias": "Attribute",
    "object_accuracy_at_max_bias": "Object",
    "pida.attribute": "Attribute PIDA",
    "pida.object": "Object PIDA",
    "seen_map": "Seen mAP",
    "unseen_map": "Unseen mAP",
}
_METHODS = {
    "attrop": "AttrAsOp",
    "canet": "CANet",
    "causal": "Causal",
    "cge": "CGE",
    "compcos": "CompCos",
    "csp": "CSP",
    "ivr": "IVR",
    "kgsp": "KG-SP",
    "labelembed": "LabelEmbed+",
    "symnet": "SymNet",
    "tmn": "TMN",
    "visprod": "VisProd",
    "visprod-ci": "VisProd&CI",
    "zero-shot": "Zero-shot",
}


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def heading(title: str) -> str:
    name = title.removeprefix("open ")
    words = _TITLES.get(name, re.sub(r"[_.]", " ", name).capitalize())
    return words if name == title else f"{words} (open)"


def usual_name(row: str) -> str:
    """A method's name that begins the row's, as in "ivr: no mask", is spelt as in the papers."""
    return re.sub(r"^[\w-]+", lambda word: _METHODS.get(word[0], word[0]), row)
