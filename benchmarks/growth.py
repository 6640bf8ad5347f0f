"""How the CPU time of `train` and `fill` grows with ten times the rows, values or fields of a table of titles."""

import tempfile
from pathlib import Path

import numpy as np
from exports import write_export
from measuring import usage

BASE = {"rows": 3000, "values": 100, "fields": 4}


def table(rows, values, fields):
    """The title names four fields, and each further one follows from one of those. A tenth of the cells are blank."""
    random = np.random.default_rng(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    words = np.array(["".join(random.choice(syllables, 4)) for _ in range(4 * values + 2000)])
    named = (values * random.random((rows, 4)) ** 2).astype(int) + values * np.arange(4)
    made = []
    for number, own in enumerate(named):
        cells = {
            f"field {place}": words[own[place % 4]] if place < 4 else f"v{own[place % 4] * place % 7}"
            for place in range(fields)
        }
        cells = {name: cell if random.random() < 0.9 else "" for name, cell in cells.items()}
        made.append({"sku": number, "title": " ".join([*words[own], *random.choice(words[-2000:], 3)]), **cells})
    return made


def seconds(folder, **sizes):
    rows = table(**sizes)
    file = write_export(folder / "table.csv", rows, list(rows[0]))
    options = [word for place in range(sizes["fields"]) for word in ("--attribute-column", f"field {place}")]
    of_train, _ = usage("-m", "novelpair", "train", file, *options, "--out", folder / "model")
    of_fill, _ = usage("-m", "novelpair", "fill", folder / "model", file, "--out", folder / "filled.csv")
    return np.array([of_train, of_fill])


with tempfile.TemporaryDirectory() as temporary:
    base = seconds(Path(temporary), **BASE)
    print(f"{BASE}: train {base[0]:.1f} s, fill {base[1]:.1f} s")
    for name, size in BASE.items():
        ratios = seconds(Path(temporary), **BASE | {name: 10 * size}) / base
        print(f"Ten times the {name}: train {ratios[0]:.1f}×, fill {ratios[1]:.1f}×", flush=True)
