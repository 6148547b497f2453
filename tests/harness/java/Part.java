import java.util.Properties;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;

/** A part of the sample topology with a file of its own. `sample.parts` lists it by its class name. */
public interface Part {
    void addTo(StreamsBuilder builder, KStream<String, String> orders, Properties properties);

    static Part named(String name) {
        try {
            return (Part) Class.forName(name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException error) {
            throw new IllegalArgumentException("The sample topology has no part " + name, error);
        }
    }
}
