"""The RocksDB options with which stores are read and written."""

from typing import Final

from rocksdict import BlockBasedOptions, ChecksumType, DBCompactionStyle, DBCompressionType, Options

from streamctl.state.tuning import DEFAULT_LEVELS, MOST_LEVELS

COMPRESSIONS: Final = {
    "kSnappyCompression": DBCompressionType.snappy,
    "kBZip2Compression": DBCompressionType.bz2,
    "kLZ4Compression": DBCompressionType.lz4,
    "kLZ4HCCompression": DBCompressionType.lz4hc,
    "kZSTD": DBCompressionType.zstd,
}
"""The compressions that rocksdict can write, by RocksDB's names."""


def reading_options() -> Options:
    # Without raw mode, for every family too, rocksdict pickles values and brings its own comparator.
    options = Options(raw_mode=True)
    options.set_num_levels(MOST_LEVELS)  # More than a database has do no harm.
    return options


def writing_options(levels: int = DEFAULT_LEVELS, compression: str = "") -> Options:
    """Streams' own settings, with a file format that every 3.x and 4.x release reads."""
    table = BlockBasedOptions()
    table.set_format_version(5)  # 3.x cannot read 6, the default.
    # 3.0 and 3.1 cannot read XXH3, the default, and rocksdict computes CRC32c without the processor's help.
    table.set_checksum_type(ChecksumType.xxhash64())
    table.set_block_size(4096)
    table.set_bloom_filter(10, False)
    options = reading_options()
    options.set_block_based_table_factory(table)
    options.set_num_levels(levels)
    options.set_compression_type(COMPRESSIONS.get(compression, DBCompressionType.none)())
    options.set_compaction_style(DBCompactionStyle.universal())
    options.set_disable_auto_compactions(True)
    options.set_manifest_preallocation_size(0)
    options.set_max_file_opening_threads(1)
    options.set_stats_dump_period_sec(0)
    options.set_stats_persist_period_sec(0)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    return options
