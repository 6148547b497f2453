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

        StreamPartitioner<String, String> byHashCode =
                (topic, key, value, count) -> Optional.of(Set.of(Math.floorMod(key.hashCode(), count)));
        orders.repartition(Repartitioned.streamPartitioner(byHashCode).withName("by-hash-code"))
                .groupByKey().count(Materialized.as("custom-counts"));

        builder.<String, String>stream(topics + "clicks").groupByKey().count(Materialized.as("click-counts"));

        // One sub-topology, which has as many tasks as the wider of the two topics has partitions.
        KStream<String, String> narrow = builder.stream(topics + "narrow");
        narrow.groupByKey().count(Materialized.as("narrow-counts"));
        narrow.merge(builder.stream(topics + "wide")).foreach((key, value) -> { });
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
