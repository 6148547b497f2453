import static java.time.Duration.ofMinutes;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Answers each line of steps on stdin with the text of Topology.describe(), as a JSON string. It needs no broker.
 *
 * <p>A step is `what`, `what:topic`, `what=name` or `what:topic=name`. What has no name gets a generated one.
 */
public class Describe {
    private static final JoinWindows WINDOWS = JoinWindows.ofTimeDifferenceWithNoGrace(ofMinutes(1));

    private final StreamsBuilder builder = new StreamsBuilder();
    private KStream<String, String> stream;
    private KTable<String, String> table;

    public static void main(String[] args) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
        ObjectMapper json = new ObjectMapper();
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            Describe topology = new Describe();
            for (String step : line.split(" ")) {
                String[] named = step.split("="), what = named[0].split(":");
                topology.add(what[0], what.length > 1 ? what[1] : null, named.length > 1 ? named[1] : null);
            }
            System.out.println(json.writeValueAsString(topology.builder.build().describe().toString()));
        }
    }

    private void add(String what, String topic, String name) {
        Materialized<String, String, KeyValueStore<Bytes, byte[]>> store =
                name == null ? Materialized.with(null, null) : Materialized.as(name);
        StreamJoined<String, String, String> joined =
                name == null ? StreamJoined.with(null, null, null) : StreamJoined.<String, String, String>as(name).withName(name);
        switch (what) {
            case "from" -> stream = builder.stream(topic);
            case "pattern" -> stream = builder.stream(Pattern.compile(topic));
            case "merge" -> stream = stream.merge(builder.stream(topic));
            case "filter" -> stream = name == null
                    ? stream.filter((key, value) -> true) : stream.filter((key, value) -> true, Named.as(name));
            case "rekey" -> stream = stream.selectKey((key, value) -> value);
            case "repartition" -> stream = stream.repartition(Repartitioned.as(name));
            case "to" -> table.toStream().to(topic);
            case "sum" -> table = stream.groupByKey().aggregate(() -> "", (key, value, sum) -> sum, store);
            case "named-sum" -> table = stream.groupByKey(Grouped.as(topic))
                    .aggregate(() -> "", (key, value, sum) -> sum, Named.as(topic), store);
            case "reduce" -> table = stream.groupByKey().reduce((one, other) -> other, store);
            case "regroup" -> table = table.groupBy((key, value) -> KeyValue.pair(value, key))
                    .reduce((one, other) -> other, (one, other) -> one, store);
            case "cogroup" -> table = stream.groupByKey().<String>cogroup((key, value, sum) -> sum)
                    .cogroup(builder.<String, String>stream(topic).groupByKey(), (key, value, sum) -> sum)
                    .aggregate(() -> "", store);
            case "suppress" -> {
                Suppressed<String> until = Suppressed.untilTimeLimit(ofMinutes(1), Suppressed.BufferConfig.unbounded());
                table = table.suppress(name == null ? until : until.withName(name));
            }
            case "table" -> table = builder.table(topic, store);
            case "versioned" -> table = builder.table(topic,
                    Materialized.as(Stores.persistentVersionedKeyValueStore(name, ofMinutes(5))));
            case "global" -> {
                if (name == null) builder.globalTable(topic);
                else builder.globalTable(topic, store);
            }
            case "lookup" -> stream.join(table, (left, right) -> left, Joined.as(name));
            case "late-lookup" -> stream.join(table, (left, right) -> left, Joined.with(null, null, null, name, ofMinutes(1)));
            case "join" -> stream.join(other(topic), (left, right) -> left, WINDOWS, joined);
            case "left-join" -> stream.leftJoin(other(topic), (left, right) -> left, WINDOWS, joined);
            case "outer-join" -> stream.outerJoin(other(topic), (left, right) -> left, WINDOWS, joined);
            case "table-join" -> table = table.join(builder.<String, String>table(topic), (left, right) -> left, store);
            case "foreign-key" -> table = table.join(builder.<String, String>table(topic), value -> value,
                    (left, right) -> left, TableJoined.as(name), store);
            case "process" -> {
                builder.addStateStore(Stores.keyValueStoreBuilder(
                        Stores.persistentKeyValueStore(name), Serdes.String(), Serdes.String()));
                stream = stream.process(Nothing::new, name);
            }
            default -> throw new IllegalArgumentException("There is no step " + what);
        }
    }

    private KStream<String, String> other(String topic) {
        return topic == null ? stream.filter((key, value) -> true) : builder.stream(topic);
    }

    private static class Nothing implements Processor<String, String, String, String> {
        @Override
        public void process(org.apache.kafka.streams.processor.api.Record<String, String> record) {}
    }
}
