"""What the evidence leaves open, and what assuming the DSL's defaults would answer."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from streamctl.errors import UndecidedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED, Basis, Fact, StoreLayout
from streamctl.model.names import listed
from streamctl.model.retention import Retention
from streamctl.model.units import counted, show_duration

_RISKS = {
    "kind": (
        "If that is wrong, Streams may fail to open the store, or miss its rows with no error, "
        "as when it emits on window close."
    ),
    "changelog": "If that is wrong, Streams finds no offset for it, and under exactly-once wipes its task.",
    "retention": "If that is wrong, rows are dropped early or lie in segments where Streams does not look.",
    "verbatim": "If a processor fills it, the application will read values that the processor never made.",
}
_MOST_SHOWN = 12


@dataclass(frozen=True)
class Question:
    store: str
    fact: str
    """The name of a field of StoreLayout, or `commit`."""
    text: str
    has_default: bool = False

    def __str__(self) -> str:
        return f"{self.store}: {self.text}"


def open_questions(store: StoreLayout, *, has_records: bool = True) -> list[Question]:
    """Only what a restore needs. With an empty changelog, the form of the rows does not matter."""
    if store.changelog.known == UNLOGGED or (store.kind.settled and not is_on_disk(store)):
        return []
    formats = [FORMATS.get(kind) for kind in store.possible_kinds]
    wanted = {
        "subtopology": "which sub-topology holds it?",
        "changelog": "which topic is its changelog, if any?",
    }
    if has_records or not all(store_format and store_format.segmented for store_format in formats):
        wanted["kind"] = f"which kind is it: {listed(store.possible_kinds, 6)}?"
    if has_records and formats[0] and formats[0].expires:
        wanted["retention"] = "what is its retention?"
    if has_records and store.is_global:
        wanted["verbatim"] = "does it hold its topic's records verbatim, as a GlobalKTable does?"
    facts: dict[str, Fact[Any]] = {name: getattr(store, name) for name in wanted}
    return [
        Question(store.name, name, wanted[name] + _remark(name, fact), fact.value is not None)
        for name, fact in facts.items()
        if not fact.settled
    ]


def is_on_disk(store: StoreLayout) -> bool:
    """Whether the store is, or by default would be, one of Streams' own RocksDB stores."""
    store_format = FORMATS.get(store.kind.value or "")
    return store_format is not None and not store_format.in_memory


def is_in_memory(store: StoreLayout) -> bool:
    return store.kind.known in FORMATS and not is_on_disk(store)


def assume_defaults(store: StoreLayout, *, has_records: bool = True) -> tuple[StoreLayout, list[str]]:
    """The store with every default taken, and a sentence for each. A task id has no default."""
    assumptions = []
    while question := next((each for each in open_questions(store, has_records=has_records) if each.has_default), None):
        value = getattr(store, question.fact).value
        assumed = Fact(value, "assumed", settled=True, basis=Basis.ASSUMED)
        store = replace(store, **{question.fact: assumed})  # type: ignore[arg-type]
        risk = "Streams will restore it." if value is False else _RISKS[question.fact]
        assumptions.append(f"Assumed that store {store.name} {_claim(question.fact, value)}. {risk}")
    return store, assumptions


def rests_on_assumption(store: StoreLayout) -> bool:
    return any(getattr(store, fact).basis is Basis.ASSUMED for fact in _RISKS)


def undecided(questions: Iterable[Question]) -> UndecidedError:
    questions = list(questions)
    lines = [f"  {question}" for question in questions[:_MOST_SHOWN]]
    if len(questions) > _MOST_SHOWN:
        lines.append(f"  and {len(questions) - _MOST_SHOWN} more, which streamctl discover lists")
    hints = ["Supply --like, --topology or --layout (streamctl discover --save starts one)."]
    if any(question.has_default for question in questions):
        hints.append("--assume-defaults takes the DSL's defaults.")
    hints.append("--skip-unknown leaves those tasks for Streams to restore.")
    return UndecidedError(
        "\n".join([f"The evidence leaves {counted(len(questions), 'question')} open:", *lines]),
        " ".join(hints),
    )


def _remark(name: str, fact: Fact[Any]) -> str:
    if name == "kind" or not fact.source:
        return ""
    return f" ({fact.source})" if fact.value is None else f" Probably it {_claim(name, fact.value)} ({fact.source})."


def _claim(fact: str, value: object) -> str:
    if isinstance(value, Retention):
        return f"keeps rows for {show_duration(value.period)}"
    if fact == "changelog":
        return f"is restored from {value}" if value else "has no changelog"
    if fact == "verbatim":
        return "is a GlobalKTable" if value else "is filled by a processor"
    return f"is of kind {value}"
