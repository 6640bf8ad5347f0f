import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import problem, rows_of, touch_images, write_csv
from scipy.io import savemat

from novelpair import NovelpairError, check, read_dataset


@pytest.mark.parametrize("joint", ["_", " ", "/"])
@pytest.mark.parametrize("above", [("", ""), ("train/", "Test/")])
def test_folder_trees(tmp_path, joint, above):
    touch_images(tmp_path, f"{above[0]}red{joint}dress/x.jpg", f"{above[1]}blue{joint}shirt/y.JPG")
    clutter = f"{above[0]}red{joint}dress"
    touch_images(tmp_path, ".DS_Store", f"{clutter}/._x.jpg", f"{clutter}/Thumbs.db", "__MACOSX/red_dress/x.jpg")
    os.symlink(tmp_path, tmp_path / clutter / "loop")
    data, splits = read_dataset(tmp_path), ("train", "test") if above[0] else (None, None)
    assert sorted(rows_of(data)) == [("x.jpg", "red", "dress", splits[0]), ("y.JPG", "blue", "shirt", splits[1])]
    assert data.problems == ()


def test_an_ambiguous_name_asks_for_the_attributes(tmp_path):
    touch_images(tmp_path, "navy_blue_t_shirt/x.jpg", "stray.jpg")
    with pytest.raises(NovelpairError, match=r"navy_blue \+ t_shirt.*--attributes"):
        read_dataset(tmp_path)
    data = read_dataset(tmp_path, attributes=["navy blue"])
    assert rows_of(data) == [("x.jpg", "navy_blue", "t_shirt", None)]
    assert "stray.jpg" in problem(data, "unlabelled_file")


words = st.text("abcé赤-.0", min_size=1, max_size=4).filter(lambda word: not word.startswith("."))


@given(st.sets(st.tuples(words, words), min_size=1, max_size=5), st.sampled_from("_ /"))
def test_any_tree_gives_back_its_pairs(tmp_path_factory, pairs, joint):
    folder = tmp_path_factory.mktemp("tree")
    touch_images(folder, *(f"{joint.join(pair)}/x.png" for pair in pairs))
    assert {row[1:3] for row in rows_of(read_dataset(folder))} == pairs


RECORDS = [
    ("1.jpg", "Faux.Fur", "Boots", "train"),
    ("2.jpg", "Suede", "Heels", "val"),
    ("3.jpg", "Suede", "Boots", "other"),
]
EXPECTED = [*RECORDS[:2], ("3.jpg", "Suede", "Boots", "test")]


def czsl(root, zipped=True):
    lists = root / "compositional-split-natural"
    lists.mkdir()
    for split, text in ("train", "Faux.Fur Boots\nWool Heels\n"), ("val", "Suede Heels\n"), ("test", "Suede Boots\n"):
        (lists / f"{split}_pairs.txt").write_text(text)
    outside = [("4.jpg", "NA", "Boots", "train"), ("5.jpg", "Suede", "Boots", "NA"), ("6.jpg", "Silk", "Boots", "test")]
    records = [{"image": f"p/{name}", "attr": a, "obj": o, "set": split} for name, a, o, split in RECORDS + outside]
    torch.save(records, root / "metadata_compositional-split-natural.t7", _use_new_zipfile_serialization=zipped)


@pytest.mark.parametrize("zipped", [True, False])
def test_czsl_layout_with_a_listed_pair_that_has_no_image(tmp_path, zipped):
    czsl(tmp_path, zipped)
    touch_images(tmp_path / "images/p", "1.jpg", "2.jpg", "3.jpg")
    assert rows_of(read_dataset(tmp_path)) == EXPECTED
    assert "Wool Heels" in problem(check(tmp_path), "pair_without_images")


@pytest.mark.parametrize("name", ["features.t7", "resnet18_featurers.t7", "resnet18_features.t7"])
def test_feature_files_are_joined_by_path(tmp_path, name):
    czsl(tmp_path)
    torch.save(
        {"features": torch.tensor([[3.0], [1], [2]]), "files": ["p/3.jpg", "p/1.jpg", "p/2.jpg"]}, tmp_path / name
    )
    data = read_dataset(tmp_path)
    assert (rows_of(data), data.features[:, 0].tolist()) == (EXPECTED, [1, 2, 3])


@pytest.mark.parametrize("on_disk", [" ", "_"])
@pytest.mark.parametrize("in_metadata", [" ", "_"])
def test_spaces_and_underscores_name_the_same_folder(tmp_path, on_disk, in_metadata):
    czsl(tmp_path)
    (tmp_path / "compositional-split-natural/train_pairs.txt").write_text("melted ice_cream\n")
    image = "melted ice cream/1.jpg"
    record = {"image": image.replace(" ", in_metadata), "attr": "melted", "obj": f"ice{in_metadata}cream"}
    torch.save([record | {"set": "train"}], tmp_path / "metadata_compositional-split-natural.t7")
    touch_images(tmp_path / "images", image.replace(" ", on_disk), "other/1.jpg")
    data = read_dataset(tmp_path)
    assert rows_of(data) == [("1.jpg", "melted", "ice_cream", "train")]
    assert data.paths[0] == str(tmp_path / "images" / image.replace(" ", on_disk))


ZAPPOS_HEADER = ["CID", "Category", "SubCategory", "HeelHeight", "Material"]
ZAPPOS_ROWS = [
    *([f"{20 - number}-7", "Boots", "Mid-Calf", "", "Full-grain leather"] for number in range(6)),
    ["1-1", "Sandals", "Flat", "Flat", "Faux Fur"],
    ["1-2", "Shoes", "Boat Shoes", "", "Suede"],
    ["2-1", "Shoes", "Boat Shoes", "", "Faux;Fur"],
    ["3-1", "Shoes", "Boat Shoes", "", ""],
    ["4-1", "Shoes", "Heels", "", "Suede"],
]
ZAPPOS_SPLIT = [
    *((f"{20 - number}.7.jpg", "Full.grain.leather", "Boots.Mid-Calf", "train") for number in range(5)),
    ("15.7.jpg", "Full.grain.leather", "Boots.Mid-Calf", "val"),
    ("1.1.jpg", "Faux.Fur", "Sandals", "val"),
    ("1.2.jpg", "Suede", "Shoes.Boat.Shoes", "test"),
]


def zappos(root, lists="compositional-split-natural", images="ut-zap50k-images"):
    (root / lists).mkdir(exist_ok=True)
    (root / lists / "train_pairs.txt").write_text("Full.grain.leather Boots.Mid-Calf\nFaux.Fur Shoes.Boat.Shoes\n")
    (root / lists / "val_pairs.txt").write_text("Full.grain.leather Boots.Mid-Calf\nFaux.Fur Sandals\n")
    (root / lists / "test_pairs.txt").write_text("Suede Shoes.Boat.Shoes\n")
    names = [f"{row[1]}/{row[2]}/L.A.M.B%2E Co./{row[0].replace('-', '.')}.jpg" for row in ZAPPOS_ROWS]
    touch_images(root / images, *names)
    (root / "ut-zap50k-data").mkdir()
    return write_csv(root / "ut-zap50k-data/meta-data.csv", [ZAPPOS_HEADER, *ZAPPOS_ROWS])


@pytest.mark.parametrize("lists", [".", "compositional-split-natural"])
@pytest.mark.parametrize("images", ["ut-zap50k-images", "ut-zap50k-images-square"])
def test_zappos_as_downloaded(tmp_path, lists, images):
    zappos(tmp_path, lists, images)
    data = read_dataset(tmp_path)
    assert rows_of(data) == rows_of(read_dataset(tmp_path / lists)) == ZAPPOS_SPLIT
    assert data.columns["product"].tolist()[-3:] == ["15", "1", "1"]
    assert data.problems == ()


def test_a_lost_zappos_photo_moves_no_other(tmp_path):
    zappos(tmp_path)
    next(tmp_path.rglob("15.7.jpg")).unlink()
    data = read_dataset(tmp_path)
    assert rows_of(data) == ZAPPOS_SPLIT[:5] + ZAPPOS_SPLIT[6:]
    assert "15.7" in problem(data, "missing_file")


@pytest.mark.parametrize("form", ["header row", "header apart", "struct of columns", "struct for each photo"])
def test_zappos_metadata_from_matlab(tmp_path, form):
    table = zappos(tmp_path)
    table.unlink()
    cells = np.array(ZAPPOS_ROWS, dtype=object)
    header = np.array(ZAPPOS_HEADER, dtype=object)
    forms = {
        "header row": {"table": np.vstack([header, cells])},
        "header apart": {"data": cells, "names": header},
        "struct of columns": {"meta": dict(zip(header, cells.T, strict=True))},
        "struct for each photo": {"meta": np.rec.fromarrays(cells.T, names=ZAPPOS_HEADER)},
    }
    savemat(table.with_suffix(".mat"), forms[form])
    assert rows_of(read_dataset(tmp_path)) == ZAPPOS_SPLIT


def test_unusable_zappos_metadata(tmp_path):
    table = zappos(tmp_path)
    write_csv(table, [["CID", "Category.Shoes"], ["1-1", "1"]])
    with pytest.raises(NovelpairError, match="no table with the columns CID"):
        read_dataset(tmp_path)
    table.rename(table.with_suffix(".mat"))
    with pytest.raises(NovelpairError, match=r"Cannot read .*meta-data\.mat"):
        read_dataset(tmp_path)


def test_zappos_lists_that_share_a_pair_are_refused(tmp_path):
    zappos(tmp_path, lists=".")
    shutil.copy(tmp_path / "val_pairs.txt", tmp_path / "test_pairs.txt")
    with pytest.raises(NovelpairError, match="is in both"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("layout", [czsl, zappos])
def test_missing_pair_lists_are_named(tmp_path, layout):
    layout(tmp_path)
    touch_images(tmp_path, "images/red_dress/1.jpg")
    shutil.rmtree(tmp_path / "compositional-split-natural")
    with pytest.raises(NovelpairError, match=r"train_pairs.*val_pairs.*test_pairs.*compositional-split-natural"):
        read_dataset(tmp_path)
    write_csv(tmp_path / "labels.csv", [["path", "attribute", "object"], ["images/red_dress/1.jpg", "red", "dress"]])
    assert rows_of(read_dataset(tmp_path)) == [("1.jpg", "red", "dress", None)]


def ao_clevr(root, **extra):
    (root / "metadata_pickles").mkdir()
    content = {
        "train_data": [("a.png", np.str_("red"), "cube")],
        "val_data": [("b.png", "red", "sphere")],
        "test_data": [("c.png", "blue", "cube")],
        "seen_pairs": [("red", "cube")],
        "unseen_closed_val_pairs": [("red", "sphere")],
        "unseen_closed_test_pairs": np.array([("blue", "cube")]),
    }
    for phase in "train", "valid", "test":
        path = root / f"metadata_pickles/metadata_ao_clevr__UV_random__comp_seed_5000__seen_seed_0__{phase}.pkl"
        path.write_bytes(pickle.dumps(content | extra))
    touch_images(root / "images", "a.png", "b.png", "c.png")
    return path


def test_ao_clevr_layout(tmp_path):
    expected = [("a.png", "red", "cube", "train"), ("b.png", "red", "sphere", "val"), ("c.png", "blue", "cube", "test")]
    assert rows_of(read_dataset(ao_clevr(tmp_path))) == rows_of(read_dataset(tmp_path)) == expected


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("kind", ["pkl", "t7"])
def test_pickled_code_is_refused_and_not_run(tmp_path, kind):
    if kind == "pkl":
        ao_clevr(tmp_path, extra=MakesAFolder(tmp_path / "ran"))
    else:
        czsl(tmp_path)
        torch.save([MakesAFolder(tmp_path / "ran")], tmp_path / "metadata_compositional-split-natural.t7")
    with pytest.raises(NovelpairError, match="more than plain data"):
        read_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()
