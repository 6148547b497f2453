"""The schemas of a registry, in a form that can be sent to a worker process."""

from streamctl.registry.schemas import RegistrySchemas
from streamctl.settings.registry import RegistryAddress


class PortableSchemas(RegistrySchemas):
    """The worker logs in for itself, and fetches the schemas that it needs."""

    def __init__(self, address: RegistryAddress) -> None:
        super().__init__(address)
        self._address = address

    def __reduce__(self) -> tuple[type["PortableSchemas"], tuple[RegistryAddress]]:
        return PortableSchemas, (self._address,)
