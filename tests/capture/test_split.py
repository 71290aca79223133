import numpy as np
import pytest

from splatbase.capture.options import CaptureOptions
from splatbase.capture.split import choose_split
from splatbase.errors import Refusal


def photos(count, folder="images"):
    return [f"{folder}/{i:03}.png" for i in range(count)]


def split(names, **options):
    result = choose_split(names, None, CaptureOptions(**options), [])
    return [names.index(name) for name in result.train], [names.index(name) for name in result.held_out]


def test_ferns_published_three_views():
    assert split(photos(20), train_views=3) == ([1, 10, 19], [0, 8, 16])


def test_the_llff_protocol_at_any_size():
    random = np.random.default_rng(0)
    for count in random.integers(10, 200, 100):
        others = np.flatnonzero(np.arange(count) % 8)
        views = int(random.integers(1, len(others) + 1))
        expected = others[np.linspace(0, len(others) - 1, views).round().astype(int)].tolist()
        assert split(photos(count), train_views=views) == (expected, list(range(0, count, 8)))


def test_nine_photos_are_all_trained_on_unless_a_split_is_given():
    assert split(photos(9)) == (list(range(9)), [])
    assert split(photos(9), hold_out_every=8)[1] == split(photos(10))[1] == [0, 8]
    assert split(photos(9), train_views=3) == ([1, 4, 7], [0, 8])
    assert split(photos(3), train_views=3) == ([0, 1, 2], [])
    assert split(photos(20), hold_out_every=0)[1] == []


def test_each_subfolder_is_counted_from_its_start():
    assert split(photos(10, "aerial") + photos(3, "street"))[1] == [0, 8, 10]
    assert split([f"camera{i:02}/a.png" for i in range(12)])[1] == [0, 8]


def test_eval_in_a_name_holds_it_out():
    assert split(["eval_1.jpg", "medieval.jpg", "train_1.jpg"]) == ([1, 2], [0])


def test_dtu_lists():
    options = {"train_photos": ("25", "22", "28", "40"), "held_out_photos": ("1", "2", "01?.png"), "train_views": 3}
    assert split(photos(49), **options) == ([22, 25, 28], [1, 2, *range(10, 20)])


def test_one_list_leaves_the_other_side_as_usual():
    assert split(photos(10), train_photos=("images\\000.png", "003")) == ([0, 3], [8])
    assert split(photos(4), held_out_photos=("002.png",)) == ([0, 1, 3], [2])


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (photos(10), {"train_photos": ("1", "2"), "held_out_photos": ("002.png",)}, "both name images/002.png"),
        (photos(10), {"train_photos": ("10",)}, "no photo matches 10"),
        (photos(10), {"train_views": 9}, "only 8"),
        (photos(10), {"hold_out_every": 1}, "left to train on"),
        (["1.png", "2.png", "3.png"], {"train_photos": ("1",)}, "could mean 1.png, 2.png"),
        (["a/x.png", "b/x.png"], {"held_out_photos": ("x.png",)}, "could mean a/x.png, b/x.png"),
    ],
)
def test_refusals(names, options, cause):
    with pytest.raises(Refusal, match=cause):
        split(names, **options)
