import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** The Streams application that judges streamctl. host/Host.java runs it. */
public class SampleApp {
    static Topology topology(Properties properties) throws Exception {
        return new Topologies(properties).build();
    }

    static void run(Properties properties) throws Exception {
        Topology topology = topology(properties);
        ReplayCounter counter = new ReplayCounter();
        try (KafkaStreams streams = new KafkaStreams(topology, properties)) {
            streams.setGlobalStateRestoreListener(counter);
            streams.start();
            Host.serve(request -> switch ((String) request.get("ask")) {
                case "state" -> streams.state().name();
                case "tasks" -> streams.metadataForLocalThreads().stream()
                        .mapToInt(thread -> thread.activeTasks().size()).sum();
                case "replayed" -> counter.replayed;
                case "replayed-by-partition" -> counter.byPartition;
                case "topology" -> topology.describe().toString();
                default -> new Queries(streams, request).answer();
            });
        }
    }

    /** Counts the changelog records that Streams replays, per store. */
    static class ReplayCounter implements StateRestoreListener {
        final Map<String, Long> replayed = new ConcurrentHashMap<>();
        final Map<String, Long> byPartition = new ConcurrentHashMap<>();

        @Override
        public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
            replayed.putIfAbsent(store, 0L);
        }

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long offset, long records) {
            replayed.merge(store, records, Long::sum);
            byPartition.merge(store + "/" + partition.partition(), records, Long::sum);
        }

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long total) {}
    }
}
