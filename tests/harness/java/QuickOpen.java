import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.Options;

/** Spares each of the many tiny databases its threads and its reserved space. The files hold the same. */
public class QuickOpen implements RocksDBConfigSetter {
    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        options.setAllowFAllocate(false).setMaxFileOpeningThreads(1);
    }

    @Override
    public void close(String store, Options options) {}
}
