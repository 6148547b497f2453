import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Writes a seeded changelog. Its arguments are name=value: the fields of a Workload, servers, topic and seed. */
public class Load {
    private static final Map<String, String> SETTINGS = new HashMap<>();
    private static final long HOUR = 3_600_000;

    public static void main(String[] args) {
        Arrays.stream(args).map(each -> each.split("=", 2)).forEach(pair -> SETTINGS.put(pair[0], pair[1]));
        int producers = number("per_transaction") > 0 ? 8 : 1;
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "" + producers);
        IntStream.range(0, producers).parallel().forEach(index -> write(index, number("records") / producers));
    }

    private static void write(int index, int records) {
        int perTransaction = number("per_transaction"), keys = number("keys"), size = number("value_size");
        int windows = number("windows");
        boolean byKey = Boolean.parseBoolean(SETTINGS.get("by_key"));
        String topic = SETTINGS.get("topic");
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", SETTINGS.get("servers"), "compression.type", SETTINGS.get("codec"),
                "linger.ms", 1_000, "retry.backoff.ms", 2));
        if (perTransaction > 0) {
            config.put("transactional.id", topic + index);
        }
        SplittableRandom random = new SplittableRandom(31L * number("seed") + index);
        byte[] text = SETTINGS.get("repetitive").equals("True") ? new byte[4 << 20] : words(random);
        long start = System.currentTimeMillis() / HOUR * HOUR - HOUR;
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            if (perTransaction > 0) {
                producer.initTransactions();
            }
            for (int count = 0; count < records; count++) {
                if (perTransaction > 0 && count % perTransaction == 0) {
                    producer.beginTransaction();
                }
                // With no number of keys, each record has its own, in an order that is not theirs.
                long id = keys > 0 ? random.nextInt(keys) : count * 999_983L % 100_000_000;
                byte[] key = ("customer-" + Long.toString(100_000_000 + id).substring(1)).getBytes(StandardCharsets.UTF_8);
                long time = start + HOUR * count / records;
                if (windows > 0) {
                    long windowStart = time - (time - start) % (HOUR / windows);
                    key = ByteBuffer.allocate(key.length + 12).put(key).putLong(windowStart).array();
                }
                int from = random.nextInt(text.length - size);
                byte[] value = random.nextInt(50) == 0 ? null : Arrays.copyOfRange(text, from, from + size);
                Integer partition = byKey ? null : Integer.valueOf((int) (id % number("partitions")));
                producer.send(new ProducerRecord<>(topic, partition, time, key, value));
                if (perTransaction > 0 && (count + 1) % perTransaction == 0) {
                    producer.flush();
                    if (random.nextInt(20) == 0) {
                        producer.abortTransaction();
                    } else {
                        producer.commitTransaction();
                    }
                }
            }
        }
    }

    /** Text that compresses about as JSON does. */
    private static byte[] words(SplittableRandom random) {
        StringBuilder text = new StringBuilder();
        while (text.length() < 4 << 20) {
            text.append("\"field-").append(random.nextInt(20)).append("\":\"value ").append(random.nextInt(99_999)).append("\",");
        }
        return text.toString().getBytes(StandardCharsets.UTF_8);
    }

    private static int number(String name) {
        return Integer.parseInt(SETTINGS.get(name));
    }
}
