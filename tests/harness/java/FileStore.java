import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.StateStoreContext;
import org.apache.kafka.streams.state.KeyValueBytesStoreSupplier;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.internals.InMemoryKeyValueStore;

/** A custom store: persistent in the eyes of Streams, with a file of its own that is not RocksDB. */
class FileStore extends InMemoryKeyValueStore {
    FileStore(String name) {
        super(name);
    }

    @Override
    public boolean persistent() {
        return true;
    }

    @Override
    public void init(StateStoreContext context, StateStore root) {
        try {
            Path directory = Files.createDirectories(context.stateDir().toPath().resolve(name()));
            Files.writeString(directory.resolve("data.txt"), "kept by the custom store");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        super.init(context, root);
    }

    record Supplier(String name) implements KeyValueBytesStoreSupplier {
        @Override
        public KeyValueStore<Bytes, byte[]> get() {
            return new FileStore(name);
        }

        @Override
        public String metricsScope() {
            return "file";
        }
    }
}
