"""The queries of figure 5 of Zhang et al. 2022 on UT-Zappos: how many of the five best photos are right.

The photos are those of validation and test together, because the test split lacks three of the four pairs.
Leather sandals occur only in training, so that query can have no hit: read its last two columns.

python benchmarks/retrieval.py ut-zappos MODEL [MODEL ...]
"""

import argparse

import novelpair

QUERIES = [
    ("Nubuck", "Sandals"),
    ("Leather", "Sandals"),
    ("Nubuck", "Boots.Ankle"),
    ("Leather", "Boots.Ankle"),
]
SHOWN = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()

    data = novelpair.read_dataset(arguments.data)
    held_out = data.part("val", "test")
    seen = data.vocabulary.decode(data.pairs("train"))
    paths = held_out.paths.tolist()
    truth = dict(zip(paths, data.vocabulary.decode(held_out.labels), strict=True))

    print(f"| model | query | pair | its photos | right of {SHOWN} | attribute right | object right |")
    print("|---|---|---|---|---|---|---|")
    for folder in arguments.models:
        index = novelpair.load(folder).index(paths)
        for query in QUERIES:
            attribute, object_ = query
            found = [truth[match.path] for match in index.search(attribute=attribute, object=object_, top_k=SHOWN)]
            cells = [
                folder,
                " ".join(query),
                "seen" if query in seen else "unseen",
                list(truth.values()).count(query),
                found.count(query),
                sum(pair[0] == attribute for pair in found),
                sum(pair[1] == object_ for pair in found),
            ]
            print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
