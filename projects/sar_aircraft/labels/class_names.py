import re
from collections.abc import Collection

AIRCRAFT_TYPES = ("Boeing787", "Boeing737", "A220", "ARJ21", "A330", "A320/321", "other")
_SHIP = re.compile(r"(?<!air)(?<!gun)(?<!space)ships?\b|boats?\b|vessel|aircraft carrier|船|舰")
# These also name aircraft and vehicles.
_PERHAPS_SHIP = re.compile(r"\b(tanker|cargo|carrier|fishing|ferry|ferries|barge|tug)s?\b")
_NO_SHIP = re.compile(
    r"plane|aircraft(?! carrier)|airship|helicopter|fighter|bomber|\bjet|truck|vehicle|personnel"
    r"|\b(car|train|wagon|van)s?\b|\b[a-z]{1,3} ?\d{1,3}[a-z]?\b|boeing|airbus|飞机"
)


def letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


_SPELLINGS = {letters_and_digits(name): name for name in AIRCRAFT_TYPES} | {
    "boeing737800": "Boeing737",
    "a320a321": "A320/321",
    "others": "other",
}


def ship_classes(names: Collection[str]) -> list[str]:
    """Those that are ships by their names. Among aircraft or vehicles, a `tanker` is not one."""
    words = {
        name: re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[a-z]{4})(?=\d)", " ", name).casefold()
        for name in names
    }
    ships = {name for name, text in words.items() if _SHIP.search(text)}
    others = {name for name, text in words.items() if name not in ships and _NO_SHIP.search(text)}
    if ships or not others:
        ships |= {name for name, text in words.items() if _PERHAPS_SHIP.search(text)} - others
    return [name for name in names if name in ships]


def is_ship(name: str) -> bool:
    return bool(ship_classes([name]))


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
