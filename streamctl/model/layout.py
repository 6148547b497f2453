"""What is known of an application's stores, and how it came to be known."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Final, Generic, Self, TypeVar

from streamctl.model.names import changelog_topic
from streamctl.model.retention import Retention
from streamctl.model.task import GLOBAL_SUBTOPOLOGY

T = TypeVar("T")

UNLOGGED: Final = ""
"""The changelog of a store that has none."""


class Basis(Enum):
    """What a fact rests on."""

    EVIDENCE = auto()
    NOT_ON_DISK = auto()
    """The state directory lacks the store, which was therefore taken to be in memory."""
    ASSUMED = auto()
    """The user asked for the DSL's default."""


@dataclass(frozen=True)
class Fact(Generic[T]):
    """One property of a store. Unless it is `settled`, `value` is the DSL's default, or None if there is none."""

    value: T | None = None
    source: str = ""
    """Where the value came from, in words for people."""
    settled: bool = False
    basis: Basis = Basis.EVIDENCE

    @property
    def known(self) -> T | None:
        return self.value if self.settled else None

    def or_else(self, weaker: "Fact[T]") -> "Fact[T]":
        """The weaker fact, if only that one is settled."""
        return weaker if weaker.settled and not self.settled else self


def settled(value: T, source: str) -> Fact[T]:
    return Fact(value, source, settled=True)


@dataclass(frozen=True)
class StoreLayout:
    """What a store is: its sub-topology, kind, changelog and retention."""

    name: str
    subtopology: Fact[int] = Fact()
    kind: Fact[str] = Fact()
    possible_kinds: tuple[str, ...] = ()
    changelog: Fact[str] = Fact()
    partitions: Fact[int] = Fact()
    retention: Fact[Retention] = Fact()
    verbatim: Fact[bool] = Fact()
    """Whether a global store holds its topic's records as they are, and not what a processor made of them."""
    key_format: str | None = None
    value_format: str | None = None
    """Both formats are as the layout file spells them."""
    levels: Fact[int] = Fact()
    """How many levels the application gives the store's RocksDB."""

    @classmethod
    def persistent(cls, application_id: str, name: str) -> Self:
        """The layout of a store of which nothing is known but that it has a changelog of its own."""
        return cls(name, changelog=settled(changelog_topic(application_id, name), "its name"))

    @property
    def is_global(self) -> bool:
        return self.subtopology.known == GLOBAL_SUBTOPOLOGY

    @property
    def is_presumed_in_memory(self) -> bool:
        """Whether only the lack of a directory says so. A suppress buffer's records show what it is."""
        return self.kind.basis is Basis.NOT_ON_DISK and self.kind.value != "suppress-buffer"


@dataclass(frozen=True)
class Layout:
    application_id: str
    stores: tuple[StoreLayout, ...]
    ignored: tuple[str, ...] = ()
    """Names that have a changelog or a directory, but are no stores of the application."""
    offsets_in_stores: bool | None = None
    """Whether the state that served as evidence was written by 4.3 or later, if there was any."""
    warnings: tuple[str, ...] = ()
