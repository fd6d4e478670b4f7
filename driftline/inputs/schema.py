"""The columns seen so far, their kinds and their category codes."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

from driftline.core.limits import MAX_CATEGORIES, MAX_FEATURES, MAX_TEXT
from driftline.core.options import Options
from driftline.core.rows import CATEGORICAL, CLOCK, NUMERIC, Layout
from driftline.core.state import require
from driftline.features.words import has_words
from driftline.inputs.values import BadValue, as_key, as_text
from driftline.state import schema

OTHER = "(other)"  # stands for every category past the limit
FIRST_CATEGORIES = 64  # of a column; later values of several words are also read as words
_KIND_NAMES: dict[int, Any] = {NUMERIC: "numeric", CATEGORICAL: "categorical", CLOCK: "clock"}


class Schema:
    """A column begins at its first value that is not missing, and then never changes.

    Every change is undoable until `commit`, so that a refused row leaves no trace.
    """

    def __init__(self, options: Options) -> None:
        self.declared = dict(options.columns)
        if options.time is not None:
            self.declared[options.time] = "time"
        self.names: list[str] = []
        self.kinds: list[int] = []
        self.categories: list[list[str]] = []  # per column, the spelling of each code
        self.time: str | None = None
        self.ignored: dict[str, str] = {}  # name: why
        self.empty: dict[str, bool] = {}  # named, but with no value yet; an ordered set
        for name, kind in self.declared.items():
            if kind == "ignore":
                self.ignored[name] = "ignored on request"
        self.ignored[options.id_field] = "the id"
        if options.target is not None:
            self.ignored[options.target] = "the target"
        self.numeric: dict[str, int] = {}  # name: place
        self.coded: dict[str, tuple[int, dict[str, int]]] = {}  # name: place, codes by key
        self.timezone = options.timezone
        # Columns with words, and the text of each cell past the limit that this call has brought.
        self._wordy: dict[str, None] = {}
        self._past_limit: dict[float, str] = {}
        self._undo: list[Callable[[], object]] = []

    def layout(self, width: int | None = None, classes: Sequence[Any] = ()) -> Layout:
        names, kinds = tuple(self.names[:width]), tuple(self.kinds[:width])
        values = tuple(self.categories[:width])
        return Layout(names, kinds, len(classes), values, tuple(classes), timezone=self.timezone)

    def knows(self, name: str) -> bool:
        return (
            name in self.numeric or name in self.coded or name in self.ignored or name == self.time
        )

    def has_seen(self, name: str) -> bool:
        return self.knows(name) or name in self.empty

    def note_empty(self, name: str) -> None:
        if name not in self.empty:
            self._admit(name)
            self.empty[name] = True
            self._undo.append(lambda: self.empty.pop(name))

    def add(self, name: str, inferred: str) -> None:
        self._admit(name)
        if self.empty.pop(name, False):
            self._undo.append(lambda: self.empty.setdefault(name, True))
        kind = self.declared.get(name, inferred)
        if kind != "time":
            self._append(name, NUMERIC if kind == "numeric" else CATEGORICAL)
        elif self.time is None and (name in self.declared or "time" not in self.declared.values()):
            self.time = name
            self._undo.append(lambda: setattr(self, "time", None))
            self._append(f"{name} (hour)", CLOCK)
            self._append(f"{name} (weekday)", CLOCK)
        else:
            self.ignored[name] = "a timestamp"
            self._undo.append(lambda: self.ignored.pop(name))

    def code(self, name: str, value: Any) -> float:
        """Past the limit all share one code, and a fraction below a half tells them apart."""
        place, codes = self.coded[name]
        value = value[:MAX_TEXT] if isinstance(value, str) else value
        key, spellings = as_key(value), self.categories[place]
        if key in codes:
            return codes[key]
        if len(spellings) >= FIRST_CATEGORIES and has_words(key):
            self._wordy[name] = None
        if len(spellings) <= MAX_CATEGORIES:
            is_last = len(spellings) == MAX_CATEGORIES
            known = OTHER if is_last else key
            codes[known] = len(spellings)
            spellings.append(OTHER if is_last else as_text(value))
            self._undo.append(lambda: (codes.pop(known), spellings.pop()))
            if not is_last:
                return codes[key]
        digest = blake2b(key.encode(errors="surrogatepass"), digest_size=5).digest()
        code = MAX_CATEGORIES + (int.from_bytes(digest) >> 4) / 2**37
        if name in self._wordy:
            self._past_limit[code] = key
        return code

    @property
    def has_text(self) -> bool:
        return bool(self._wordy)

    @property
    def wordy(self) -> list[str]:
        """The columns in which a cell may have words, in their order."""
        return sorted(self._wordy.keys() & self.coded.keys(), key=lambda name: self.coded[name][0])

    def text(self, name: str, code: float) -> str:
        """The text of a cell of this call, if it is to be read as words."""
        place = self.coded[name][0]
        is_kept = code < MAX_CATEGORIES
        text = self.categories[place][int(code)] if is_kept else self._past_limit.get(code, "")
        is_free = code >= FIRST_CATEGORIES and has_words(text)
        return text if is_free or self.declared.get(name) == "text" else ""

    def keep_categories(self, name: str, earlier: "Schema") -> None:
        """Give a column the codes that it had in another schema."""
        place = self.coded[name][0]
        self.categories[place] = list(earlier.categories[earlier.coded[name][0]])
        self._index(place)

    def mark(self) -> int:
        return len(self._undo)

    def roll_back(self, mark: int = 0) -> None:
        while len(self._undo) > mark:
            self._undo.pop()()

    def truncate(self, width: int) -> None:
        """Forget the later columns, whose rows were converted but then not served."""
        while len(self.names) > width:
            self._drop_last()
        if CLOCK not in self.kinds:
            self.time = None

    def commit(self) -> None:
        self._undo.clear()
        self._past_limit.clear()

    def save(self, in_use: int) -> schema.Columns:
        return {
            "names": self.names,
            "kinds": [_KIND_NAMES[kind] for kind in self.kinds],
            "categories": self.categories,
            "time": self.time,
            "ignored": self.ignored,
            "empty": list(self.empty),
            "in_use": in_use,
        }

    def load(self, saved: schema.Columns) -> None:
        kinds = {name: kind for kind, name in _KIND_NAMES.items()}
        self.names, self.categories = saved["names"], saved["categories"]
        self.kinds = [kinds[name] for name in saved["kinds"]]
        self.time, self.ignored = saved["time"], saved["ignored"]
        self.empty = dict.fromkeys(saved["empty"], True)
        require(len(self.names) == len(self.kinds) == len(self.categories), "the schema is uneven")
        require(self.kinds.count(CLOCK) == 2 * (self.time is not None), "the clock is incomplete")
        for place in range(len(self.names)):
            self._index(place)

    def _admit(self, name: str) -> None:
        if len(name) > MAX_TEXT:
            raise BadValue(f"the name is longer than the limit of {MAX_TEXT:,} characters")
        known = len(self.names) + len(self.empty) + len(self.ignored) - (name in self.empty)
        if known >= MAX_FEATURES + 2:  # the id and the target are not features
            raise BadValue(f"more columns than the limit of {MAX_FEATURES:,}")

    def _append(self, name: str, kind: int) -> None:
        self.names.append(name)
        self.kinds.append(kind)
        self.categories.append([])
        self._index(len(self.names) - 1)
        self._undo.append(self._drop_last)

    def _index(self, place: int) -> None:
        if self.kinds[place] == NUMERIC:
            self.numeric[self.names[place]] = place
        elif self.kinds[place] == CATEGORICAL:
            codes = {as_key(text): code for code, text in enumerate(self.categories[place])}
            self.coded[self.names[place]] = place, codes
            name, later = self.names[place], self.categories[place][FIRST_CATEGORIES:]
            if self.declared.get(name) == "text" or any(map(has_words, later)):
                self._wordy[name] = None

    def _drop_last(self) -> None:
        name = self.names.pop()
        self.kinds.pop()
        self.categories.pop()
        self.numeric.pop(name, None)
        self.coded.pop(name, None)
