import java.util.Map;
import org.rocksdb.Options;

/** Makes a store flush by itself after a little input, as it otherwise would after 16 MiB. */
public class SmallBuffers extends QuickOpen {
    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        super.setConfig(store, options, settings);
        options.setWriteBufferSize(64 * 1024);
    }
}
