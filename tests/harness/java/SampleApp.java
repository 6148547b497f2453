import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * The Streams application that judges streamctl. Its argument is a properties file. With a second
 * one, it only describes its topology.
 *
 * <p>It answers each JSON line on stdin with one on stdout, and closes cleanly when stdin ends.
 */
public class SampleApp {
    public static void main(String[] args) throws Exception {
        // A start can otherwise hang, when the global thread dies before the state has become ERROR.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Properties properties = new Properties();
        try (FileInputStream file = new FileInputStream(args[0])) {
            properties.load(file);
        }
        Topology topology = new Topologies(properties).build();
        if (args.length > 1) {
            System.out.println(topology.describe());
            return;
        }
        ReplayCounter counter = new ReplayCounter();
        ObjectMapper json = new ObjectMapper();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (KafkaStreams streams = new KafkaStreams(topology, properties)) {
            streams.setGlobalStateRestoreListener(counter);
            streams.start();
            for (String line; (line = requests.readLine()) != null; ) {
                Map<?, ?> request = json.readValue(line, Map.class);
                Object answer = switch ((String) request.get("ask")) {
                    case "state" -> streams.state().name();
                    case "tasks" -> streams.metadataForLocalThreads().stream()
                            .mapToInt(thread -> thread.activeTasks().size()).sum();
                    case "replayed" -> counter.replayed;
                    case "replayed-by-partition" -> counter.byPartition;
                    case "topology" -> topology.describe().toString();
                    default -> new Queries(streams, request).answer();
                };
                System.out.println(json.writeValueAsString(answer));
            }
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
