import java.util.Properties;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;

/** One table, whose logging `sample.logging=off` turns off. */
public class Latest implements Part {
    @Override
    public void addTo(StreamsBuilder builder, KStream<String, String> orders, Properties properties) {
        Materialized<String, String, KeyValueStore<Bytes, byte[]>> store = Materialized.as("latest");
        orders.toTable("off".equals(properties.getProperty("sample.logging")) ? store.withLoggingDisabled() : store);
    }
}
