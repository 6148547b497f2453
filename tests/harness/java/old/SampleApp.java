import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.*;
import org.rocksdb.CompactionStyle;
import org.rocksdb.Options;

/** Stands in for ../SampleApp.java on the versions that lack what it uses. It has a table and a window store,
 * and with the part `every-kind` each other kind of store that 3.0 has. */
public class SampleApp implements StateRestoreListener {
    private final Map<String, Long> replayed = new ConcurrentHashMap<>();

    static Topology topology(Properties properties) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> placed = builder.stream(properties.getProperty("sample.topics") + "orders");
        KGroupedStream<String, String> orders = placed.groupByKey();
        orders.count(Materialized.as("order-counts"));
        orders.windowedBy(TimeWindows.of(Duration.ofMinutes(1))).count(Materialized.as("visits"));
        if (properties.getProperty("sample.parts").equals("every-kind")) {
            addEveryKind(builder, properties.getProperty("sample.topics"), placed);
        }
        return builder.build();
    }

    static void run(Properties properties) throws Exception {
        Topology topology = topology(properties);
        SampleApp counter = new SampleApp();
        try (KafkaStreams streams = new KafkaStreams(topology, properties)) {
            streams.setGlobalStateRestoreListener(counter);
            streams.start();
            Host.serve(request -> switch ((String) request.get("ask")) {
                case "state" -> streams.state().name();
                case "tasks" -> streams.localThreadsMetadata().stream()
                        .mapToInt(thread -> thread.activeTasks().size()).sum();
                case "replayed" -> counter.replayed;
                case "topology" -> topology.describe().toString();
                case "order-counts" -> orderCounts(streams);
                default -> throw new IllegalArgumentException(request.toString());
            });
        }
    }

    private static void addEveryKind(StreamsBuilder builder, String prefix, KStream<String, String> orders) {
        Duration minute = Duration.ofMinutes(1);
        KStream<String, String> placed = orders.filter((customer, product) -> product != null);
        orders.toTable(Materialized.as(Stores.persistentKeyValueStore("last-order")));
        placed.groupByKey().windowedBy(SessionWindows.with(minute).grace(minute)).count(Materialized.as("sessions"));
        placed.join(placed.mapValues(product -> product), (left, right) -> left, JoinWindows.of(minute).grace(minute),
                StreamJoined.as("pairs"));
        orders.toTable(Materialized.as("wishes")).join(builder.<String, String>table(prefix + "stock",
                Materialized.as("stock")), product -> product, (product, left) -> left, Named.as("wished"),
                Materialized.as("wished-stock"));
        builder.globalTable(prefix + "products", Materialized.as("products"));
    }

    private static Map<String, Long> orderCounts(KafkaStreams streams) {
        Map<String, Long> counts = new TreeMap<>();
        ReadOnlyKeyValueStore<String, Long> store = streams.store(
                StoreQueryParameters.fromNameAndType("order-counts", QueryableStoreTypes.keyValueStore()));
        try (KeyValueIterator<String, Long> rows = store.all()) {
            rows.forEachRemaining(row -> counts.put(row.key, row.value));
        }
        return counts;
    }

    @Override
    public void onRestoreStart(TopicPartition partition, String store, long from, long to) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long offset, long records) {
        replayed.merge(store, records, Long::sum);
    }

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long total) {}

    /** The RocksDB of these versions gives a store with FIFO compaction one level, whatever it is told. */
    public static class Fifo implements RocksDBConfigSetter {
        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            options.setCompactionStyle(CompactionStyle.FIFO);
        }

        @Override
        public void close(String store, Options options) {}
    }
}
