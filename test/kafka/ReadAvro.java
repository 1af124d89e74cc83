import java.nio.file.*;
import java.util.*;
import org.apache.avro.*;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.*;
import org.apache.avro.io.DecoderFactory;

/** Takes a schema and framed messages in hex, and prints each field of `after` as Apache Avro's library converts it. */
class ReadAvro {
  public static void main(String[] args) throws Exception {
    var data = new GenericData();
    data.addLogicalTypeConversion(new Conversions.DecimalConversion());
    data.addLogicalTypeConversion(new Conversions.UUIDConversion());
    data.addLogicalTypeConversion(new TimeConversions.DateConversion());
    data.addLogicalTypeConversion(new TimeConversions.TimeMicrosConversion());
    data.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion());
    data.addLogicalTypeConversion(new TimeConversions.LocalTimestampMicrosConversion());
    var schema = new Schema.Parser().parse(Files.readString(Path.of(args[0])));
    for (var hex : Arrays.copyOfRange(args, 1, args.length)) {
      var decoder = DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(hex.substring(10)), null);
      var envelope = new GenericDatumReader<GenericRecord>(schema, schema, data).read(null, decoder);
      if (!decoder.isEnd()) throw new IllegalStateException("Bytes are left over.");
      var row = (GenericRecord) envelope.get("after");
      for (var field : row.getSchema().getFields()) {
        if (row.get(field.pos()) != null) System.out.println(field.name() + "=" + row.get(field.pos()));
      }
    }
  }
}
