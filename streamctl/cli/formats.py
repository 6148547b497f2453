"""The key and value formats of a command: a flag overrides the layout, which overrides the default."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from streamctl.cli.common import seconds_of
from streamctl.errors import StreamctlError, UsageError
from streamctl.model.names import changelog_topic
from streamctl.serdes.builtin import AUTO, Serde
from streamctl.serdes.choice import Serdes
from streamctl.settings.properties import Properties

if TYPE_CHECKING:
    from streamctl.output.reports.inspect import Decoding
    from streamctl.snapshots.repository import Snapshot


def serdes_of(properties: Properties, registry: str | None, timeout: str) -> Serdes:
    try:
        address = properties.registry(registry, seconds_of(timeout))
    except UsageError as error:
        if registry:
            raise
        return Serdes(_UnusableRegistry(error))
    if address is None:
        return Serdes()
    from streamctl.operations.inspect.registry import PortableSchemas

    return Serdes(PortableSchemas(address))


class _UnusableRegistry:
    """An application's file may name a registry, such as mock://, that this run never needs."""

    def __init__(self, error: UsageError) -> None:
        self._error = error

    def schema(self, schema_id: object, subject: object = None) -> NoReturn:
        raise self._error

    def ids_of(self, subject: str) -> NoReturn:
        raise self._error


class Formats:
    def __init__(
        self,
        serdes: Serdes,
        layout: Path | None,
        key: str | None,
        value: str | None = None,
        *,
        application_id: str | None = None,
        state: Path | None = None,
        snapshot: "Snapshot | None" = None,
    ) -> None:
        """The id, or else the state or the snapshot that shows it, gives each store's subjects in the registry."""
        from streamctl.application.layout_file import declared_in, read_layout

        self._serdes, self._key, self._value = serdes, key, value
        for written in (key, value):
            if written is not None:
                serdes.named(written)  # A wrong flag is refused before any work.
        declared = read_layout(layout) if layout else declared_in(snapshot.manifest) if snapshot else None
        self._stores = declared.stores if declared else {}
        self._directory = layout.parent if layout else Path()
        self._application_id = application_id or (declared.application_id if declared else None)
        if self._application_id is None and state and serdes.has_registry:
            self._application_id = _only_application_in(state)

    def keys(self, store: str | None) -> Serde:
        declared = self._stores.get(store or "")
        return self._chosen(self._key, declared.key_format if declared else None, self._subject(store, "key"))

    def decoding(self, store: str | None, key: str | None = None, value: str | None = None) -> "Decoding":
        """`key` and `value` are flags for this store alone."""
        from streamctl.output.reports.inspect import Decoding

        declared = self._stores.get(store or "")
        written = {
            "key": (key or self._key, declared.key_format if declared else None),
            "value": (value or self._value, declared.value_format if declared else None),
        }
        keys, values = (self._chosen(*each, self._subject(store, part)) for part, each in written.items())
        return Decoding(keys, values, [part for part, each in written.items() if not any(each)])

    def for_rows(self, store: str) -> tuple[Callable[[str | None], Serde], Callable[[str | None], Serde]]:
        """For keys and for values: from the format that a row of a file names, if it names one, to its Serde."""

        def chooser(usual: Serde, part: str) -> Callable[[str | None], Serde]:
            subject = self._subject(store, part)
            return lambda name: usual if name in (None, usual.name) else self._serdes.named(name or "", subject=subject)

        decoding = self.decoding(store)
        return chooser(decoding.key, "key"), chooser(decoding.value, "value")

    def common_keys(self, stores: list[str]) -> Serde:
        """The format on which these stores agree, or all the layout's if none is named."""
        written = {each.key_format for name, each in self._stores.items() if not stores or name in stores}
        return self._chosen(self._key, written.pop() if len(written) == 1 else None, None)

    def _chosen(self, flag: str | None, declared: str | None, subject: str | None) -> Serde:
        if flag is not None:
            return self._serdes.named(flag, subject=subject)
        return self._serdes.named(declared or AUTO.name, self._directory, subject)

    def _subject(self, store: str | None, part: str) -> str | None:
        """As Confluent's serializers name it by default, after the topic that Streams passes to them."""
        if (declared := self._stores.get(store or "")) and declared.source_topic:
            return f"{declared.source_topic}-{part}"
        return f"{changelog_topic(self._application_id, store)}-{part}" if store and self._application_id else None


def _only_application_in(state: Path) -> str | None:
    from streamctl.state.locate import locate

    with suppress(StreamctlError, OSError):  # The command reports it, when it comes to read the state.
        names = {each.application_dir.name for each in locate(state, None) if each.application_dir}
        return names.pop() if len(names) == 1 else None
    return None
