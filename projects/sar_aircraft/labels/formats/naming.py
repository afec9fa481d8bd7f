"""What the names of folders and files say about their contents."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from sar_aircraft.labels.label_set import UNLISTED

LABEL_FOLDER = re.compile(
    r"annotations?|annfiles|gt|labels?|label_?(xmls?|txt.*)|xmls?", re.IGNORECASE
)
IMAGE_FOLDER = re.compile(r"(jpeg|png)?_?(images?|imgs?)", re.IGNORECASE)
IMAGE_WORD = re.compile(r"(?<![a-z])(all|jpeg|png)?(images?|imgs?)(?![a-z])", re.IGNORECASE)
ROTATED_FOLDER = re.compile("rotat|obb|rbox|labeltxt|oriented", re.IGNORECASE)
PREDICTION_FOLDER = re.compile(
    r"runs|work_dirs|(preds?|predict(ed|ions?)?|submissions?)([\d_ -].*)?", re.IGNORECASE
)
CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    UNLISTED: UNLISTED,
}
_SEVERAL_SPLITS = re.compile(
    r"(?<![a-z])(train|val)[a-z]*([_&+-]+(and[_-])?(val(id(ation)?)?|test(ing)?)(?![a-z]))+"
)
_ROLE_WORD = re.compile(
    r"(all|jpeg|png)?(images?|imgs?)|annotations?|anns?|annfiles|gt|labels?(xmls?|txt)?"
    r"|xmls?|jsons?|txt|jpe?g|png|instances|coco"
)


def split_named_in(parts: Iterable[str]) -> str | None:
    """The split that the last of these names speaks of. A name such as train_test gives none."""
    words = re.findall(r"[a-z]+", _SEVERAL_SPLITS.sub(" ", " ".join(parts).lower()))
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)


def is_split_name(name: str) -> bool:
    return name.lower().rstrip("0123456789_") in SPLIT_WORDS


def path_words(parts: Iterable[str]) -> tuple[str, ...]:
    """The words of a path, without those for "images" or "labels".

    So `labels/valid` and `JPEGImages_val` have the same words, and belong together.
    """
    words = re.findall(r"[^\W\d_]+|\d+", " ".join(parts).lower())
    return tuple(SPLIT_WORDS.get(word, word) for word in words if not _ROLE_WORD.fullmatch(word))


def names_only_a_split(name: str) -> bool:
    """True for `test2017` and `images_test`, and false for `ship_test_v2`."""
    words = [word for word in path_words([name]) if not word.isdigit()]
    return len(words) == 1 and words[0] in SPLIT_WORDS


def names_only_images(name: str) -> bool:
    """True for `AllImages` and `JPEGImages-trainval`, and false for `holiday images`."""
    return bool(IMAGE_WORD.search(name)) and {*path_words([name])} <= {*SPLIT_WORDS, "trainval"}


def shared_length(paths: Iterable[Sequence[str]]) -> int:
    """How many leading folders these paths have in common."""
    levels = zip(*paths, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
