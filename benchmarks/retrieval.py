"""The queries of figure 5 of Zhang et al. 2022 on UT-Zappos: how many of the five best test photos are right.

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
    test = data.named_part("test")
    seen = data.vocabulary.decode(data.pairs("train"))
    paths = test.paths.tolist()
    truth = dict(zip(paths, test.vocabulary.decode(test.labels), strict=True))

    print(f"| model | query | pair | test photos | right of {SHOWN} | attribute right | object right |")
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
