import java.io.FileInputStream;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;

/** A Streams application with one store, which closes as soon as it has restored. Its argument is a properties file. */
public class Restore {
    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        try (FileInputStream file = new FileInputStream(args[0])) {
            properties.load(file);
        }
        StreamsBuilder builder = new StreamsBuilder();
        var grouped = builder.stream(properties.getProperty("bench.input"), Consumed.with(Serdes.Bytes(), Serdes.Bytes()))
                .groupByKey();
        if (Boolean.parseBoolean(properties.getProperty("bench.windowed"))) {
            grouped.windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(5), Duration.ofMinutes(55)))
                    .reduce((old, value) -> value, Materialized.as("store"));
        } else {
            grouped.reduce((old, value) -> value, Materialized.as("store"));
        }
        int partitions = Integer.parseInt(properties.getProperty("bench.partitions"));
        try (KafkaStreams streams = new KafkaStreams(builder.build(), properties)) {
            streams.start();
            while (streams.state() != KafkaStreams.State.RUNNING || activeTasks(streams) < partitions) {
                if (streams.state().hasCompletedShutdown()) {
                    System.exit(1);
                }
                Thread.sleep(10);
            }
        }
    }

    private static int activeTasks(KafkaStreams streams) {
        return streams.metadataForLocalThreads().stream().mapToInt(thread -> thread.activeTasks().size()).sum();
    }
}
