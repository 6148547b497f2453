import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.rocksdb.*;

/** A table of the orders for each name in `sample.tunings`, and the config setter that tunes it as it is named. */
public class Tuned extends SmallBuffers implements Part {
    @Override
    public void addTo(StreamsBuilder builder, KStream<String, String> orders, Properties properties) {
        for (String store : properties.getProperty("sample.tunings").split(",")) {
            orders.toTable(Materialized.as(store));
        }
    }

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        super.setConfig(store, options, settings);
        BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
        switch (store) {
            case "untuned" -> { }
            case "levels-1" -> options.setNumLevels(1);
            case "levels-4" -> options.setNumLevels(4);
            case "levels-9" -> options.setNumLevels(9);
            case "leveled" -> options.setCompactionStyle(CompactionStyle.LEVEL).setNumLevels(3);
            case "fifo" -> options.setCompactionStyle(CompactionStyle.FIFO);
            case "snappy", "bzip2", "lz4", "lz4hc", "zstd" ->
                    options.setCompressionType(CompressionType.getCompressionType(store));
            case "zlib" -> options.setCompressionType(CompressionType.ZLIB_COMPRESSION);
            case "blobs" -> options.setEnableBlobFiles(true).setBlobCompressionType(CompressionType.LZ4_COMPRESSION);
            case "merge" -> options.setMergeOperator(new StringAppendOperator());
            case "wal-dir" -> options.setWalDir(settings.get("state.dir") + "-wal");
            case "prefix" -> options.setTableFormatConfig(table.setIndexType(IndexType.kHashSearch)
                    .setWholeKeyFiltering(false)).useCappedPrefixExtractor(6);
            case "table" -> options.setTableFormatConfig(table.setIndexType(IndexType.kTwoLevelIndexSearch)
                    .setPartitionFilters(true).setCacheIndexAndFilterBlocks(true).setChecksumType(ChecksumType.kCRC32c)
                    .setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash).setFormatVersion(4));
            case "reversed" -> options.setComparator(BuiltinComparator.REVERSE_BYTEWISE_COMPARATOR);
            case "plain-table" -> options.setTableFormatConfig(new PlainTableConfig().setHashTableRatio(0))
                    .setAllowMmapReads(true);
            default -> throw new IllegalArgumentException(store);
        }
    }
}
