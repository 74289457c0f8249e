import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.jayway.jsonpath.JsonPath;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.StringReader;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.parsers.ParserConfigurationException;
import org.apache.avro.Schema;
import org.apache.avro.compiler.specific.SpecificCompiler;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericFixed;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.utils.Utils;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;
import org.xml.sax.InputSource;
import org.xml.sax.SAXException;

/** Answers each line of JSON on standard input with what Java's own libraries say. */
public final class Peer {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HexFormat HEX = HexFormat.of();
  private static final Map<String, Schema> SCHEMAS = new HashMap<>();

  private Peer() {}

  public static void main(String[] args) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      out.println(JSON.writeValueAsString(answer(JSON.readTree(line))));
    }
    out.flush();
  }

  private static Object answer(JsonNode ask) throws IOException {
    return switch (ask.get("ask").asText()) {
      case "decode" -> decode(schema(ask, "schema"), schema(ask, "schema"), bytes(ask));
      case "consume" -> consume(ask.get("registry").asText(), ask.get("subject").asText(), bytes(ask));
      case "consume-classes" -> GeneratedConsumer.read(ask);
      case "print" -> schema(ask, "schema").toString();
      case "partition" -> Utils.toPositive(Utils.murmur2(bytes(ask))) % ask.get("partitions").asInt();
      case "generate" -> generate(ask.get("files"), new File(ask.get("into").asText()));
      case "evolve" -> Evolution.judge(schema(ask, "writer"), schema(ask, "reader"), ask.get("examples"));
      case "failures" -> Evolution.failures(schema(ask, "writer"), schema(ask, "reader"));
      case "equal" -> schema(ask, "a").equals(schema(ask, "b"));
      case "idl" -> Idl.compile(ask.get("file").asText());
      case "references" -> Idl.resolve(List.of(JSON.treeToValue(ask.get("texts"), String[].class)));
      case "resolve" -> Resolving.examples(schema(ask, "writer"), schema(ask, "reader"));
      case "meanings" -> Meanings.ofDatum(schema(ask, "schema"), bytes(ask));
      case "read-class" -> Meanings.ofClass(ask.get("folder").asText(), ask.get("class").asText(), bytes(ask));
            case "connect" -> Connect.answer(ask, ask.has("schema") ? schema(ask, "schema") : null);
            case "worker" -> Worker.answer(ask, ask.has("schema") ? schema(ask, "schema") : null);
            case "json-path" -> !JsonPath.<List<?>>read(ask.get("document").asText(), ask.get("path").asText()).isEmpty();
            case "junit" -> failedCases(ask.get("xml").asText());
            default -> throw new IllegalArgumentException(ask.toString());
    };
  }

  private static Schema schema(JsonNode ask, String name) {
    return SCHEMAS.computeIfAbsent(ask.get(name).asText(), text -> new Schema.Parser().parse(text));
  }

  private static byte[] bytes(JsonNode ask) {
    return HEX.parseHex(ask.get("hex").asText());
  }

  private static Object decode(Schema writer, Schema reader, byte[] datum) throws IOException {
    BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(datum, null);
    Object value = new GenericDatumReader<Object>(writer, reader).read(null, decoder);
    if (!decoder.isEnd()) {
      throw new IOException("bytes are left over");
    }
    return plain(value);
  }

  /** Reads a framed datum with the schema that the registry gives a consumer of this subject. */
  private static Object consume(String registry, String subject, byte[] framed) throws IOException {
    ByteBuffer frame = ByteBuffer.wrap(framed);
    if (frame.get() != 0) {
      throw new IOException("the magic byte is missing");
    }
    String url = registry + "/schemas/ids/" + frame.getInt() + "?subject=" + subject;
    if (!SCHEMAS.containsKey(url)) {
      try (InputStream reply = URI.create(url).toURL().openStream()) {
        SCHEMAS.put(url, new Schema.Parser().parse(JSON.readTree(reply).get("schema").asText()));
      }
    }
    Schema schema = SCHEMAS.get(url);
    Object value = decode(schema, schema, Arrays.copyOfRange(framed, frame.position(), framed.length));
    return List.of(schema.getFullName(), value);
  }

  /** Generates the classes of all files into one folder, and returns their paths. */
  private static List<String> generate(JsonNode files, File into) throws IOException {
    // One parser for all, which refuses two different types of one name.
    Schema.Parser parser = new Schema.Parser();
    for (JsonNode file : files) {
      SpecificCompiler compiler = new SpecificCompiler(parser.parse(new File(file.asText())));
      compiler.setEnableDecimalLogicalType(true);
      compiler.compileToDestination(null, into);
    }
    try (Stream<Path> paths = Files.walk(into.toPath())) {
      return paths.filter(Files::isRegularFile).map(Path::toString).toList();
    }
  }

  private static List<String> failedCases(String xml) throws IOException {
        try {
            NodeList failures = DocumentBuilderFactory.newInstance().newDocumentBuilder()
                .parse(new InputSource(new StringReader(xml))).getElementsByTagName("failure");
            return IntStream.range(0, failures.getLength())
                .mapToObj(at -> ((Element) failures.item(at).getParentNode()).getAttribute("name")).toList();
        } catch (ParserConfigurationException | SAXException malformed) {
            throw new IOException(malformed);
        }
    }

    /** Unions unwrapped, bytes as hex. */
  private static Object plain(Object value) {
    if (value instanceof GenericRecord record) {
      Map<String, Object> fields = new LinkedHashMap<>();
      record.getSchema().getFields().forEach(it -> fields.put(it.name(), plain(record.get(it.pos()))));
      return fields;
    } else if (value instanceof Map<?, ?> map) {
      Map<String, Object> entries = new TreeMap<>();
      map.forEach((key, item) -> entries.put(key.toString(), plain(item)));
      return entries;
    } else if (value instanceof List<?> items) {
      return items.stream().map(Peer::plain).toList();
    } else if (value instanceof ByteBuffer buffer) {
      return HEX.formatHex(buffer.array(), buffer.position(), buffer.limit());
    } else if (value instanceof GenericFixed fixed) {
      return HEX.formatHex(fixed.bytes());
    } else if (value instanceof Float number) {
      return number.doubleValue();
    }
    return value == null || value instanceof Number || value instanceof Boolean ? value : value.toString();
  }
}
