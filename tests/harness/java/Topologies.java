import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;

import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/**
 * The sample topology, put together from the parts that `sample.parts` lists.
 *
 * <p>It reads orders (customer to product; a null forgets the customer). Nearly every store hangs
 * on that one topic, so that the output does not depend on how fetches interleave.
 */
class Topologies {
    private static final Serde<String> TEXT = Serdes.String();
    private static final TimeWindows TUMBLING = TimeWindows.ofSizeAndGrace(ofMinutes(1), ofMinutes(2));
    private static final TimeWindows HOPPING = TUMBLING.advanceBy(ofSeconds(20));
    private static final SlidingWindows SLIDING = SlidingWindows.ofTimeDifferenceAndGrace(ofSeconds(30), ofMinutes(2));
    private static final SessionWindows SESSIONS = SessionWindows.ofInactivityGapAndGrace(ofSeconds(40), ofMinutes(2));

    private final Properties properties;
    private final StreamsBuilder builder;
    private final KStream<String, String> orders;

    Topologies(Properties properties) {
        this.properties = properties;
        builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(properties)));
        if (properties.containsKey("sample.first")) {  // The numbers of all other sub-topologies go up by one.
            builder.stream(topic(properties.getProperty("sample.first"))).foreach((key, value) -> { });
        }
        orders = builder.stream(topic("orders"));
    }

    Topology build() {
        String parts = properties.getProperty("sample.parts");
        for (String part : parts.split(",")) {
            switch (part) {
                case "shop" -> shop();
                case "counts" -> counts();
                case "basic" -> basic();
                case "stock-join" -> placed().join(builder.table(topic("stock"), Materialized.as("stock")),
                        (product, left) -> left);
                case "global" -> builder.globalTable(topic("products"), Materialized.as("products"));
                case "two-globals" -> builder.globalTable(topic("prices"), Materialized.as("prices"));
                case "unnamed" -> orders.groupByKey().count();
                case "one-more-operator" -> orders.peek((customer, product) -> { });
                case "windows" -> windows();
                case "still-empty" -> orders.filter((customer, product) -> false).groupByKey()
                        .windowedBy(TUMBLING).count(Materialized.as("still-empty"));
                case "emit-on-close" -> emitOnClose();
                case "final-sessions" -> emit("final-sessions", placed().groupByKey().windowedBy(SESSIONS)
                        .emitStrategy(EmitStrategy.onWindowClose()).count(Materialized.as(name("final-sessions")))
                        .toStream());
                case "joins" -> joins();
                case "foreign-key" -> foreignKey();
                case "versioned" -> versioned();
                case "tables" -> tables();
                case "in-memory" -> inMemory();
                case "unlogged" -> orders.toTable(Materialized.<String, String>as(
                        Stores.persistentKeyValueStore("unlogged")).withLoggingDisabled());
                case "custom" -> orders.toTable(Materialized.as(new FileStore.Supplier("custom")));
                case "plain" -> orders.toTable(Materialized.as(Stores.persistentKeyValueStore("upgraded")));
                case "upgraded" -> orders.toTable(Materialized.as("upgraded"));
                case "processed-global" -> builder.addGlobalStore(
                        plainStore("shouted"), topic("products"), Consumed.with(TEXT, TEXT),
                        () -> new Writer("shouted", "!"));
                case "read-only" -> { }
                default -> Part.named(part).addTo(builder, orders, properties);
            }
        }
        Topology topology = builder.build(properties);
        if (parts.contains("read-only")) {
            topology.addReadOnlyStateStore(plainStore("shared"), "shared-source", TEXT.deserializer(),
                    TEXT.deserializer(), topic("prices"), "shared-writer", () -> new Writer("shared", ""));
        }
        return topology;
    }

    private void shop() {
        counts();
        orders.toTable(Materialized.as(Stores.persistentKeyValueStore(name("last-order"))));
    }

    private void basic() {
        orders.toTable(Materialized.as(name("latest")));
        placed().groupByKey().windowedBy(TUMBLING).count(Materialized.as(name("visits")));
    }

    private void counts() {
        emit("order-counts", orders.groupByKey().count(Materialized.as(name("order-counts"))).toStream());
        placed().groupBy((customer, product) -> product).count(Materialized.as(name("product-counts")));
    }

    private void windows() {
        KGroupedStream<String, String> grouped = placed().groupByKey();
        emit("tumbling", grouped.windowedBy(TUMBLING).count(Materialized.as(name("tumbling"))).toStream());
        emit("hopping", grouped.windowedBy(HOPPING).count(Materialized.as(name("hopping"))).toStream());
        emit("sliding", grouped.windowedBy(SLIDING).count(Materialized.as(name("sliding"))).toStream());
        emit("sessions", grouped.windowedBy(SESSIONS).count(Materialized.as(name("sessions"))).toStream());
    }

    private void emitOnClose() {
        KGroupedStream<String, String> grouped = placed().groupByKey();
        EmitStrategy onClose = EmitStrategy.onWindowClose();
        emit("final-tumbling", grouped.windowedBy(TUMBLING).emitStrategy(onClose)
                .count(Materialized.as(name("final-tumbling"))).toStream());
        emit("final-sliding", grouped.windowedBy(SLIDING).emitStrategy(onClose)
                .count(Materialized.as(name("final-sliding"))).toStream());
    }

    private void joins() {
        KStream<String, String> early = placed().filter((customer, product) -> product.compareTo("m") < 0);
        KStream<String, String> late = placed().filter((customer, product) -> product.compareTo("m") >= 0);
        emit("pairs", early.outerJoin(late, (left, right) -> left + "+" + right,
                JoinWindows.ofTimeDifferenceAndGrace(ofSeconds(15), ofMinutes(2)), StreamJoined.as(name("pairs"))));
    }

    private void foreignKey() {
        KTable<String, String> wishes = orders.toTable(Materialized.as(name("wishes")));
        KTable<String, String> stock = builder.table(topic("stock"), Materialized.as(name("stock")));
        wishes.join(stock, product -> product, (product, left) -> product + ":" + left,
                TableJoined.as(name("wished")), Materialized.as(name("wished-stock")));
    }

    private void versioned() {
        KTable<String, String> versions = orders.toTable(
                Materialized.as(Stores.persistentVersionedKeyValueStore(name("versions"), ofMinutes(5))));
        emit("delayed", placed().leftJoin(versions, (product, version) -> product + "@" + version,
                Joined.with(TEXT, TEXT, TEXT, name("delayed"), ofMinutes(1))));
    }

    private void tables() {
        GlobalKTable<String, String> products = builder.globalTable(topic("products"), Materialized.as("products"));
        emit("described", placed().leftJoin(products, (customer, product) -> product, (product, about) -> "" + about));
        builder.table(topic("customers"), Materialized.as(name("customers")));
    }

    private void inMemory() {
        orders.toTable(Materialized.as(Stores.inMemoryKeyValueStore(name("cache"))));
        emit("held", placed().groupByKey(Grouped.with(TEXT, TEXT)).windowedBy(TUMBLING)
                .count(Materialized.as(Stores.inMemoryWindowStore(name("recent"), ofMinutes(3), ofMinutes(1), false)))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()).withName(name("held")))
                .toStream());
    }

    /** `sample.name.OLD=NEW` gives a store or an operator another name. */
    private String name(String usual) {
        return properties.getProperty("sample.name." + usual, usual);
    }

    private KStream<String, String> placed() {
        return orders.filter((customer, product) -> product != null);
    }

    private <K, V> void emit(String name, KStream<K, V> results) {
        results.map((key, value) -> KeyValue.pair(name, key + "=" + value))
                .to(properties.getProperty("sample.output"));
    }

    private String topic(String name) {
        return properties.getProperty("sample.topics") + name;
    }

    private static StoreBuilder<KeyValueStore<String, String>> plainStore(String name) {
        return Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(name), TEXT, TEXT).withLoggingDisabled();
    }

    /** Puts each record into a store, with a suffix. */
    private static class Writer extends ContextualProcessor<String, String, Void, Void> {
        private final String name;
        private final String suffix;

        Writer(String name, String suffix) {
            this.name = name;
            this.suffix = suffix;
        }

        @Override
        public void process(Record<String, String> record) {
            KeyValueStore<String, String> store = context().getStateStore(name);
            store.put(record.key(), record.value() == null ? null : record.value() + suffix);
        }
    }
}
