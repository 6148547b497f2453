import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import java.util.Map;
import java.util.Properties;
import java.util.function.Function;

/**
 * Runs one instance of SampleApp after another, since a JVM that has run one starts the next many times sooner.
 *
 * <p>It answers each JSON line on stdin with one on stdout. A run begins with a line that names its properties and its
 * log, and ends with the request `close`. Any failure ends the JVM.
 */
public class Host {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Iterator<String> LINES =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().iterator();

    public static void main(String[] args) throws Exception {
        // A start can otherwise hang, when the global thread dies before the state has become ERROR.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        while (LINES.hasNext()) {
            Map<?, ?> run = JSON.readValue(LINES.next(), Map.class);
            System.err.close();
            System.setErr(new PrintStream((String) run.get("log")));
            Properties properties = new Properties();
            try (FileInputStream file = new FileInputStream((String) run.get("properties"))) {
                properties.load(file);
            }
            if (run.get("ask").equals("describe")) {
                say(SampleApp.topology(properties).describe() + "\n");
            } else {
                SampleApp.run(properties);
                say("closed");
            }
        }
    }

    /** Answers requests until the instance is to close. */
    static void serve(Function<Map<?, ?>, Object> answers) throws Exception {
        while (LINES.hasNext()) {
            Map<?, ?> request = JSON.readValue(LINES.next(), Map.class);
            if (request.get("ask").equals("close")) {
                return;
            }
            say(answers.apply(request));
        }
    }

    private static void say(Object answer) throws Exception {
        System.out.println(JSON.writeValueAsString(answer));
    }
}
