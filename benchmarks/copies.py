"""Plants copies and recoloured photos among real ones, and counts what `duplicates` finds and what it wrongly joins.

Real sets hold real copies, so the count of joined photos is an upper bound on the wrong ones: look at --sheet.
"""

import argparse
import tempfile
import time
from collections import defaultdict

import numpy as np
from PIL import Image
from planted_copies import KINDS, plant, recolour

from novelpair.audit.duplicates import duplicates
from novelpair.data.collection import collect
from novelpair.io.images import decode, digest, read_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", help="a folder, or a table of paths")
parser.add_argument("--photos", type=int, help="use a random sample of this many")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--sheet", help="an image to write, of up to 96 pairs of different real photos that were joined")
arguments = parser.parse_args()


def with_planted(photos, folder, random):
    """Copies a tenth of the photos and recolours another. Returns each new file's source and kind."""
    planted = {}
    for number, source in enumerate(photos[: len(photos) // 10]):
        kind = KINDS[number % len(KINDS)]
        planted[plant(source, kind, f"{folder}/copy-{number}", random)] = source, kind
    for number, source in enumerate(photos[-(len(photos) // 10) :]):
        path = recolour(source, f"{folder}/colour-{number}", random)
        if path:
            planted[path] = source, "recoloured"
    return planted


def timed_run(photos, random):
    with tempfile.TemporaryDirectory() as folder:
        planted = with_planted(photos, folder, random)
        paths = random.permutation([*photos, *planted]).tolist()
        start = time.process_time()
        groups = duplicates(paths).groups
        return groups, planted, len(paths), time.process_time() - start


def write_sheet(pairs, out):
    sheet = Image.new("RGB", (8 * 210, 12 * 110), "grey")
    for number, pair in enumerate(pairs[:96]):
        for side, path in enumerate(pair):
            image = Image.open(path)
            image.thumbnail((100, 100))
            sheet.paste(image, (number % 8 * 210 + side * 100, number // 8 * 110))
    sheet.save(out)


random = np.random.default_rng(arguments.seed)
photos = random.permutation([item.path for item in collect(arguments.images)])[: arguments.photos].tolist()
duplicates(photos[:20])  # The imports are not timed.
_, _, few, few_seconds = timed_run(photos[: len(photos) // 10], random)
groups, planted, many, many_seconds = timed_run(photos, random)

group_of = {path: number for number, group in enumerate(groups) for path in group}
joined_to_source = defaultdict(list)
for path, (source, kind) in planted.items():
    joined_to_source[kind].append(path in group_of and group_of[path] == group_of.get(source))
joined_to_source["all copies"] = [outcome for kind in KINDS for outcome in joined_to_source[kind]]
for kind, outcomes in joined_to_source.items():
    print(f"{kind}: {np.mean(outcomes):.1%} of {len(outcomes)} are joined to their source")

joined = 0
pairs = []
for group in groups:
    by_pixels = {}
    for path in group:
        source, kind = planted.get(path, (path, None))
        pixels = digest(decode(read_file(source)).tobytes())
        by_pixels[path if kind == "recoloured" else pixels] = source
    if len(by_pixels) > 1:
        joined += len(group)
        pairs.append(list(by_pixels.values())[:2])
print(f"{joined / many:.2%} of {many} photos are in a group with one of other origin ({len(pairs)} groups)")
ratio = many_seconds / few_seconds
print(f"{few} photos take {few_seconds:.1f} s of CPU and {many} take {many_seconds:.1f} s: {ratio:.1f} times as long")
if arguments.sheet:
    write_sheet(pairs, arguments.sheet)
