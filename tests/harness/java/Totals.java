import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Aggregations of amounts, in the order in which `sample.totals` lists its steps. A step is `what` or `what=name`, and a
 * store without a name gets a generated one.
 */
public class Totals implements Part {
    @Override
    public void addTo(StreamsBuilder builder, KStream<String, String> amounts, Properties properties) {
        Map<String, KTable<String, String>> tables = new LinkedHashMap<>();
        for (String step : properties.getProperty("sample.totals").split(",")) {
            String what = step.split("=")[0];
            String name = step.contains("=") ? step.split("=")[1] : null;
            Materialized<String, String, KeyValueStore<Bytes, byte[]>> store =
                    name == null ? Materialized.with(null, null) : Materialized.as(name);
            switch (what) {
                case "from" -> amounts = builder.stream(properties.getProperty("sample.topics") + name);
                case "filter" -> amounts = amounts.filter((customer, amount) -> amount != null);
                case "total" -> tables.put(what, total(amounts.groupByKey(), store));
                case "unlogged" -> tables.put(what, total(amounts.groupByKey(), store.withLoggingDisabled()));
                case "overall" -> tables.put(what, total(amounts.groupBy((customer, amount) -> "all"), store));
                case "count" -> tables.put(what, amounts.groupByKey()
                        .aggregate(() -> "0", (key, amount, count) -> "" + (Long.parseLong(count) + 1), store));
                default -> throw new IllegalArgumentException("There is no step " + what);
            }
        }
        // Last, so that these operators do not come between the numbers of the stores.
        tables.forEach((what, table) -> table.toStream().map((key, value) -> KeyValue.pair(what, value))
                .to(properties.getProperty("sample.output")));
    }

    private static KTable<String, String> total(
            KGroupedStream<String, String> amounts, Materialized<String, String, KeyValueStore<Bytes, byte[]>> store) {
        return amounts.aggregate(() -> "0", (key, amount, sum) -> "" + (Long.parseLong(sum) + Long.parseLong(amount)), store);
    }
}
