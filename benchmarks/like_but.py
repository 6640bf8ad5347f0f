"""How many of the top three for "like this, but another colour" have the photo's object and the attribute asked for.

Each search starts from a photo of one split, and asks for another attribute, drawn evenly from those that at least
three indexed photos of that object have. The index holds that split, or with --whole every photo,
without any label cell.
"""

import argparse
from collections import Counter

import numpy as np

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.io.items import Item
from novelpair.search import matching

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data")
parser.add_argument("--split", default="test")
parser.add_argument("--whole", action="store_true", help="Index the training photos too.")
parser.add_argument("--no-text", action="store_true", help="Index the photos without their titles.")
parser.add_argument("--searches", type=int, default=400)
parser.add_argument("--powers", type=float, nargs="+", default=[matching.LIKENESS_POWER], help="Weights of the look.")
arguments = parser.parse_args()

model = novelpair.load(arguments.model)
data = novelpair.read_dataset(arguments.data, schema=model.schema)
if not arguments.whole:
    data = data.part(arguments.split)
embedded = embed_dataset(data.take(np.flatnonzero((data.labels >= 0).all(axis=1))), model.engine.embedder())
pairs = embedded.data.vocabulary.decode(embedded.data.labels)
texts = [""] * len(pairs) if arguments.no_text else embedded.data.texts
index = model.index([Item(path, text=text) for path, text in zip(embedded.data.paths, texts, strict=True)])
looks = index.scores.likeness.looks(embedded.vectors)
stocked = [pair for pair, count in Counter(pairs).items() if count >= 3 and pair[0] in model.attributes]

random = np.random.default_rng(0)
searches = []
for row in random.permutation(np.flatnonzero(embedded.data.splits == arguments.split)).tolist():
    attribute, object_ = pairs[row]
    choices = [pair for pair in stocked if pair[1] == object_ and pair[0] != attribute]
    if choices and len(searches) < arguments.searches:
        searches.append((row, choices[random.integers(len(choices))]))


def report(name, search):
    outcomes = []
    for row, wanted in searches:
        found = [match.id for match in search(row, wanted)]
        right = [
            (pairs[other] == wanted, pairs[other][0] == wanted[0], pairs[other][1] == wanted[1]) for other in found
        ]
        outcomes.append([*np.mean(right, axis=0), np.mean(looks[found] @ looks[row])])
    both, attributes, objects, cosine = np.mean(outcomes, axis=0)
    margin = 1.96 * np.std(outcomes, axis=0)[0] / np.sqrt(len(outcomes))
    print(
        f"{name}: both {both:.1%} ± {margin:.1%}, attribute {attributes:.1%}, object {objects:.1%}, cosine {cosine:.2f}"
    )


print(f"{len(searches)} searches among {len(index):,} photos")
report("The true pair, without the photo", lambda _, pair: index.search(attribute=pair[0], object=pair[1], top_k=3))
for power in arguments.powers:
    matching.LIKENESS_POWER = power
    report(f"Like, but (power {power:g})", lambda row, pair: index.search(attribute=pair[0], like=row, top_k=3))
