import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Protocol;
import org.apache.avro.Schema;
import org.apache.avro.SchemaParser;
import org.apache.avro.idl.IdlFile;
import org.apache.avro.idl.IdlReader;

/** What Java's compiler makes of a file of Avro IDL. */
final class Idl {
    private Idl() {}

    /** Each named type by its full name, the main schema if there is one, and the protocol as JSON. Null if it is refused. */
    static Map<String, Object> compile(String path) throws IOException {
        try {
            IdlFile file = new IdlReader().parse(Path.of(path));
            Map<String, String> types = new TreeMap<>();
            for (Schema type : file.getNamedSchemas().values()) {
                types.put(type.getFullName(), type.toString());
            }
            Map<String, Object> result = new TreeMap<>(Map.of("types", types));
            Protocol protocol = file.getProtocol();
            if (protocol != null) {
                result.put("protocol", protocol.toString());
            } else if (file.getMainSchema() != null) {
                result.put("main", file.getMainSchema().toString());
            }
            return result;
        } catch (AvroRuntimeException | IllegalArgumentException refused) {
            return null;
        }
    }

    /** Parses a schema after those that it refers to, as a registry's client does, and prints it whole. */
    static String resolve(Iterable<String> texts) {
        SchemaParser parser = new SchemaParser();
        SchemaParser.ParseResult last = null;
        for (String text : texts) {
            last = parser.parse(text);
        }
        return last.mainSchema().toString();
    }
}
