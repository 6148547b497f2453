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
        "If that is wrong, Streams may fail to open the store, or miss its rows with no error. "
        "The default is wrong, for example, if the code gives the store a supplier of its own."
    ),
    "changelog": "If that is wrong, Streams finds no saved offset, and under exactly-once wipes the store's task.",
    "retention": "If that is wrong, rows are dropped early or lie in segments where Streams does not look.",
    "verbatim": "If a processor fills the store, the application will read values that the processor never made.",
}
_MOST_SHOWN = 12


@dataclass(frozen=True)
class Question:
    """Something that a restore must know of a store, and that the evidence does not settle."""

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
    texts = {
        "subtopology": "which sub-topology holds it?",
        "changelog": "which topic is the store's changelog, if it has one?",
    }
    if has_records or not all(store_format and store_format.segmented for store_format in formats):
        texts["kind"] = f"which kind is the store: {listed(store.possible_kinds, 6)}?"
    if has_records and formats[0] and formats[0].expires:
        texts["retention"] = "what is the store's retention?"
    if has_records and store.is_global:
        texts["verbatim"] = "does the store hold its topic's records verbatim, as a GlobalKTable does?"
    facts: dict[str, Fact[Any]] = {name: getattr(store, name) for name in texts}
    return [
        Question(store.name, name, texts[name] + _what_is_known(name, fact), fact.value is not None)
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
        risk = "Streams will restore the store itself." if value is False else _RISKS[question.fact]
        assumptions.append(f"Assumed that store {store.name} {_statement(question.fact, value)}. {risk}")
    return store, assumptions


def rests_on_assumption(store: StoreLayout) -> bool:
    return any(getattr(store, fact).basis is Basis.ASSUMED for fact in _RISKS)


def undecided(questions: Iterable[Question], way_out: str | None = None) -> UndecidedError:
    """`way_out` takes the place of the hints about the flags of restore."""
    questions = list(questions)
    lines = [f"  {question}" for question in questions[:_MOST_SHOWN]]
    if len(questions) > _MOST_SHOWN:
        lines.append(f"  and {len(questions) - _MOST_SHOWN} more, which `streamctl discover` lists")
    hints = [
        "Add evidence: `--like DIR` for any copy of the application's state, `--topology FILE` for the text of "
        "Topology.describe(), or `--layout FILE` with your answers. `streamctl discover --save FILE` writes a layout "
        "file to fill in.",
        "If no copy is left, make one: start the application with an empty scratch directory as its state.dir, stop it "
        "once every store has restored some records, and pass that directory as --like.",
    ]
    if not way_out and any(question.has_default for question in questions):
        hints.append("To accept the defaults of the Streams DSL, add --assume-defaults.")
    hints.append(
        way_out or "To leave the tasks of these stores for Streams to restore, run restore with --skip-unknown."
    )
    return UndecidedError(
        "\n".join([f"The evidence leaves {counted(len(questions), 'question')} open:", *lines]),
        " ".join(hints),
    )


def _what_is_known(name: str, fact: Fact[Any]) -> str:
    if name == "kind" or not fact.source:
        return ""
    return (
        f" ({fact.source})"
        if fact.value is None
        else f" Probably the store {_statement(name, fact.value)} ({fact.source})."
    )


def _statement(fact: str, value: object) -> str:
    if isinstance(value, Retention):
        return f"keeps rows for {show_duration(value.period)}"
    if fact == "changelog":
        return f"is restored from {value}" if value else "has no changelog"
    if fact == "verbatim":
        return "is a GlobalKTable" if value else "is filled by a processor"
    return f"is of kind {value}"
