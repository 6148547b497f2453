"""What the flags of inspect-store ask, and the queries that it takes in one store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamctl.errors import UsageError
from streamctl.model.query import Entry, Query
from streamctl.operations.inspect.lookup import bound_of
from streamctl.output.reports.inspect import Decoding
from streamctl.serdes.framed import SchemaSerde
from streamctl.serdes.pasted import readings

_BACKWARDS = UsageError(
    "The range ends before it starts.",
    "Put the lower end in --from-key or --from-time; keys compare as bytes. To list the rows "
    "from last to first, add --reverse.",
)


class TypedKeys(NamedTuple):
    """The bytes of each depend on the store."""

    key: str | None
    prefix: str | None
    from_key: str | None
    to_key: str | None


@dataclass(frozen=True, kw_only=True)
class Question:
    stores: Sequence[str]
    typed: TypedKeys
    query: Query
    """All but its keys."""
    decoding_of: Callable[[str | None], Decoding]
    may_guess: bool
    """Only people are shown a guess."""
    limit: int | None
    count: bool
    stats: bool
    raw: bool

    def __post_init__(self) -> None:
        query = self.query
        if self.stats and (self.count or self.raw or self.limit is not None):
            raise UsageError("--stats cannot be combined with --count, --raw or --limit.")
        if query.as_of is not None and (query.history or query.limits_time):
            raise UsageError("--as-of cannot be combined with --history, --from-time or --to-time.")
        if query.from_time > query.to_time:
            raise UsageError(*_BACKWARDS.args)
        serde = self.decoding_of(self.store).key
        for text in self.typed[isinstance(serde, SchemaSerde) :]:
            if text is not None:
                readings(text, serde)  # A key that does not fit its format is refused before any work.

    @property
    def store(self) -> str | None:
        return self.stores[0] if len(self.stores) == 1 else None

    @property
    def is_only_a_key(self) -> bool:
        return self.typed == TypedKeys(self.typed.key, None, None, None) and self.query == Query(
            reverse=self.query.reverse
        )

    def require_no_query(self) -> None:
        """For several stores, which can only be listed or searched for a key."""
        is_list = self.typed.key is None
        if (
            not self.is_only_a_key
            or self.query.reverse
            or self.stats
            or self.raw
            or (is_list and (self.count or self.limit is not None))
        ):
            raise UsageError(
                "A query needs one --store.",
                "Add `--store NAME`. To list the stores, leave out the query flags. "
                "To search them all, give only --key.",
            )

    def shown_as(self, store: str, sample: Callable[[], Sequence[Entry]]) -> Decoding:
        decoding = self.decoding_of(store)
        return decoding.with_numbers(sample()) if self.may_guess and decoding.unnamed else decoding

    def queries(
        self, store: str, stored_keys: Callable[[str, Decoding], Iterable[bytes]], sample: Callable[[], Sequence[Entry]]
    ) -> list[Query]:
        """One query for each form that the key may have."""
        decoding = self.decoding_of(store)
        prefix, first, last = (None if text is None else bound_of(text, decoding, sample) for text in self.typed[1:])
        if last is not None and (first or b"") > last:
            raise UsageError(*_BACKWARDS.args)
        query = replace(self.query, prefix=prefix or b"", from_key=first or b"", to_key=last)
        if self.typed.key is None:
            return [query]
        return [
            replace(query, key=key) for key in sorted(set(stored_keys(self.typed.key, decoding)), reverse=query.reverse)
        ]
