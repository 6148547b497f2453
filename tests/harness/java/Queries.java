import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.query.MultiVersionedKeyQuery;
import org.apache.kafka.streams.query.Query;
import org.apache.kafka.streams.query.QueryResult;
import org.apache.kafka.streams.query.StateQueryRequest;
import org.apache.kafka.streams.query.VersionedKeyQuery;
import org.apache.kafka.streams.state.*;

/** One interactive query. Every answer is a list of rows, each starting with the key. */
record Queries(KafkaStreams streams, Map<?, ?> request) {
    List<List<Object>> answer() {
        return switch (text("ask")) {
            case "key-value" -> keyValues();
            case "timestamped" -> timestamped();
            case "window" -> windows();
            case "session" -> sessions();
            case "as-of" -> versionAsOf();
            case "history" -> history();
            default -> throw new IllegalArgumentException(request.toString());
        };
    }

    private List<List<Object>> keyValues() {
        ReadOnlyKeyValueStore<String, Object> store = store(QueryableStoreTypes.keyValueStore());
        return drain(
                has("prefix") ? store.prefixScan(text("prefix"), new StringSerializer())
                        : has("reverse") ? store.reverseRange(text("from_key"), text("to_key"))
                        : store.range(text("from_key"), text("to_key")),
                row -> List.of(row.key, row.value));
    }

    private List<List<Object>> timestamped() {
        ReadOnlyKeyValueStore<String, ValueAndTimestamp<Object>> store =
                store(QueryableStoreTypes.timestampedKeyValueStore());
        return drain(store.all(), row -> List.of(row.key, row.value.value(), row.value.timestamp()));
    }

    private List<List<Object>> windows() {
        ReadOnlyWindowStore<String, Object> store = store(QueryableStoreTypes.windowStore());
        return drain(
                store.fetch(text("from_key"), text("to_key"), time("from_time"), time("to_time")),
                row -> List.of(row.key.key(), row.key.window().start(), row.value));
    }

    /** Asked of all partitions at once, findSessions stops at the first one that has an answer. */
    private List<List<Object>> sessions() {
        List<List<Object>> rows = new ArrayList<>();
        for (int partition = 0; partition < 2; partition++) {
            ReadOnlySessionStore<String, Object> store = streams.store(StoreQueryParameters
                    .fromNameAndType(text("store"), QueryableStoreTypes.<String, Object>sessionStore())
                    .withPartition(partition));
            long from = time("from_time").toEpochMilli(), to = time("to_time").toEpochMilli();
            rows.addAll(drain(store.findSessions(text("from_key"), text("to_key"), from, to), Queries::session));
        }
        return rows;
    }

    private static List<Object> session(KeyValue<Windowed<String>, Object> row) {
        return List.of(row.key.key(), row.key.window().start(), row.key.window().end(), row.value);
    }

    private List<List<Object>> versionAsOf() {
        VersionedKeyQuery<String, Object> query = VersionedKeyQuery.withKey(text("key"));
        return ask(has("as_of") ? query.asOf(time("as_of")) : query).stream().map(this::version).toList();
    }

    private List<List<Object>> history() {
        List<List<Object>> rows = new ArrayList<>();
        for (VersionedRecordIterator<Object> versions : ask(MultiVersionedKeyQuery.withKey(text("key")))) {
            try (versions) {
                versions.forEachRemaining(record -> rows.add(version(record)));
            }
        }
        return rows;
    }

    private List<Object> version(VersionedRecord<Object> record) {
        return Arrays.asList(text("key"), record.timestamp(), record.validTo().orElse(null), record.value());
    }

    private <R> List<R> ask(Query<R> query) {
        return streams.query(StateQueryRequest.inStore(text("store")).withQuery(query))
                .getPartitionResults().values().stream()
                .map(QueryResult::getResult).filter(result -> result != null).toList();
    }

    private <T> T store(QueryableStoreType<T> type) {
        return streams.store(StoreQueryParameters.fromNameAndType(text("store"), type));
    }

    private static <K, V> List<List<Object>> drain(
            KeyValueIterator<K, V> iterator, Function<KeyValue<K, V>, List<Object>> toRow) {
        List<List<Object>> rows = new ArrayList<>();
        try (iterator) {
            iterator.forEachRemaining(row -> rows.add(toRow.apply(row)));
        }
        return rows;
    }

    private boolean has(String name) {
        return request.get(name) != null;
    }

    private String text(String name) {
        return (String) request.get(name);
    }

    private Instant time(String name) {
        return Instant.ofEpochMilli(((Number) request.get(name)).longValue());
    }
}
