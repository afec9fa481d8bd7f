import re
from collections.abc import Collection

AIRCRAFT_TYPES = ("Boeing787", "Boeing737", "A220", "ARJ21", "A330", "A320/321", "other")
_SHIP = re.compile("ship|boat|vessel|tanker|cargo|carrier|fishing|ferry|barge|tug|船|舰", re.I)


def letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


_SPELLINGS = {letters_and_digits(name): name for name in AIRCRAFT_TYPES} | {
    "boeing737800": "Boeing737",
    "a320a321": "A320/321",
    "others": "other",
}


def is_ship(name: str) -> bool:
    """Whether objects of this class lie at sea level."""
    return bool(_SHIP.search(name))


def respellings(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The names that differ from a known one only in case, blanks or punctuation, with that one."""
    spellings = {letters_and_digits(name): name for name in known if name not in names}
    found = {}
    for name in sorted(names):
        # Each known name is given out once, so that no two classes of one set are merged.
        if name not in known and (key := letters_and_digits(name)) and key in spellings:
            found[name] = spellings.pop(key)
    return found


def canonical_name(name: object) -> str:
    """One spelling for each aircraft type. Other names only lose their outer blanks."""
    text = str(name).rstrip("\0").strip()
    return _SPELLINGS.get(letters_and_digits(text), text)
