"""How producers choose the partition of a record that has a key."""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property


class Partitioner(StrEnum):
    MURMUR2 = "murmur2"
    """The default of the Java producer, and so of Streams itself."""
    CRC32 = "CRC32"
    """The default of librdkafka, and of the clients that are built on it."""
    FNV1A = "FNV-1a"
    """The default of Sarama."""

    @cached_property
    def partition_of(self) -> Callable[[bytes, int], int]:
        """From a serialized key and the topic's number of partitions."""
        from confluent_kafka import consistent, fnv1a, murmur2  # Slow to import, and most runs hash no key.

        return {Partitioner.MURMUR2: murmur2, Partitioner.CRC32: consistent, Partitioner.FNV1A: fnv1a}[self]
