"""The formats of a command: a flag beats the layout file, which beats the default."""

from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from streamctl.cli.common import seconds_of
from streamctl.errors import UsageError
from streamctl.serdes.builtin import AUTO, Serde
from streamctl.serdes.choice import Serdes
from streamctl.settings.properties import Properties

if TYPE_CHECKING:
    from streamctl.output.reports.inspect import Decoding


def serdes_of(properties: Properties, registry: str | None, timeout: str) -> Serdes:
    try:
        address = properties.registry(registry, seconds_of(timeout))
    except UsageError as error:
        if registry:
            raise
        return Serdes(_Unusable(error))
    if address is None:
        return Serdes()
    from streamctl.registry.schemas import RegistrySchemas

    return Serdes(RegistrySchemas(address))


class _Unusable:
    """An application's file may name a registry, such as mock://, that this run never needs."""

    def __init__(self, error: UsageError) -> None:
        self._error = error

    def schema(self, schema_id: object) -> NoReturn:
        raise self._error

    def ids_of(self, subject: str) -> NoReturn:
        raise self._error


class Formats:
    def __init__(self, serdes: Serdes, layout: Path | None, key: str | None, value: str | None = None) -> None:
        from streamctl.application.layout_file import read_layout

        self._serdes = serdes
        self._key, self._value = (None if each is None else serdes.named(each) for each in (key, value))
        self._stores = read_layout(layout).stores if layout else {}
        self._directory = layout.parent if layout else Path()

    def keys(self, store: str | None) -> Serde:
        declared = self._stores.get(store or "")
        return self._key or self._declared(declared.key_format if declared else None)

    def decoding(self, store: str | None) -> "Decoding":
        from streamctl.output.reports.inspect import Decoding

        declared = self._stores.get(store or "")
        return Decoding(self.keys(store), self._value or self._declared(declared.value_format if declared else None))

    def common_keys(self, stores: list[str]) -> Serde:
        """The format on which these stores agree, or all the layout's if none is named."""
        written = {each.key_format for name, each in self._stores.items() if not stores or name in stores}
        return self._key or self._declared(written.pop() if len(written) == 1 else None)

    def _declared(self, written: str | None) -> Serde:
        return self._serdes.named(written or AUTO.name, self._directory)
