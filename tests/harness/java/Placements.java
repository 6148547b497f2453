import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.StreamPartitioner;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Stores whose keys are not simply where Java's default partitioner puts them among the store's own partitions. */
public class Placements implements Part {
    @Override
    public void addTo(StreamsBuilder builder, KStream<String, String> orders, Properties properties) {
        String topics = properties.getProperty("sample.topics");

        builder.addStateStore(Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore("last-buyer"), Serdes.String(), Serdes.String()));
        orders.process(LastBuyer::new, "last-buyer");

        orders.repartition(Repartitioned.streamPartitioner(new ByHashCode()).withName("by-hash-code"))
                .groupByKey().count(Materialized.as("custom-counts"));

        builder.<String, String>stream(topics + "clicks").groupByKey().count(Materialized.as("click-counts"));

        // One sub-topology, which has as many tasks as the wider of the two topics has partitions.
        KStream<String, String> narrow = builder.stream(topics + "narrow");
        narrow.groupByKey().count(Materialized.as("narrow-counts"));
        narrow.merge(builder.stream(topics + "wide")).foreach((key, value) -> { });
    }

    /** With the method that Kafka 3 requires, and the one that Kafka 4 does. */
    private static class ByHashCode implements StreamPartitioner<String, String> {
        public Integer partition(String topic, String key, String value, int count) {
            return Math.floorMod(key.hashCode(), count);
        }

        public Optional<Set<Integer>> partitions(String topic, String key, String value, int count) {
            return Optional.of(Set.of(partition(topic, key, value, count)));
        }
    }

    /** Keys its store by the record's value. */
    private static class LastBuyer extends ContextualProcessor<String, String, Void, Void> {
        @Override
        public void process(Record<String, String> record) {
            KeyValueStore<String, String> store = context().getStateStore("last-buyer");
            store.put(record.value(), record.key());
        }
    }
}
