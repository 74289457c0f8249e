//! A slow but obviously correct codec to compare results with, built on `apache-avro`'s value trees.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::Name;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::{Value as Json, json};

/// Encodes and decodes the values of one schema. It ignores logical types, so values are compared as they are stored.
pub struct Codec {
    pub schema: Schema,
    records: HashMap<Name, Schema>,
}

impl Codec {
    pub fn new(text: &str) -> Self {
        let mut json = serde_json::from_str(text).expect("the schema is JSON");
        strip_logical_types(&mut json);
        let schema = Schema::parse(&json).unwrap_or_else(|error| panic!("{error}: {text}"));
        let mut records = HashMap::new();
        collect_records(&schema, &mut records);
        Self { schema, records }
    }

    /// `None` unless `datum` is one whole value.
    pub fn decode(&self, mut datum: &[u8]) -> Option<Value> {
        let value = GenericDatumReader::builder(&self.schema).build().ok()?.read_value(&mut datum).ok()?;
        datum.is_empty().then_some(value)
    }

    /// Encodes plain JSON. A union takes the first branch that fits, and bytes are an array of numbers.
    pub fn encode(&self, json: &Json) -> Vec<u8> {
        let value = Value::try_from(json.clone()).and_then(|value| value.resolve(&self.schema));
        let writer = GenericDatumWriter::builder(&self.schema).build().expect("the schema is whole");
        writer.write_value_to_vec(value.unwrap_or_else(|error| panic!("{error}: {json}"))).expect("the value fits")
    }

    /// Flattens a record into its leaves, which are named by their paths. The leaves under a null record are null.
    pub fn flatten(&self, value: Value, delimiter: &str) -> Value {
        let mut leaves = Vec::new();
        self.leaves(&self.schema, value, "", delimiter, &mut leaves);
        Value::Record(leaves)
    }

    fn leaves(&self, schema: &Schema, value: Value, path: &str, delimiter: &str, out: &mut Vec<(String, Value)>) {
        let inner = match schema {
            Schema::Union(union) => match union.variants() {
                [Schema::Null, other] | [other, Schema::Null] => other,
                _ => schema,
            },
            other => other,
        };
        let inner = if let Schema::Ref { name } = inner { self.records.get(name).unwrap_or(inner) } else { inner };
        let value = if let Value::Union(_, branch) = value { *branch } else { value };
        let Schema::Record(record) = inner else { return out.push((path.to_owned(), value)) };
        let mut values = if let Value::Record(values) = value { values } else { Vec::new() }.into_iter();
        for field in &record.fields {
            let path = if path.is_empty() { field.name.clone() } else { format!("{path}{delimiter}{}", field.name) };
            self.leaves(&field.schema, values.next().map_or(Value::Null, |(_, value)| value), &path, delimiter, out);
        }
    }
}

/// A value as plain JSON: unions unwrapped, bytes as hex.
pub fn plain(value: &Value) -> Json {
    match value {
        Value::Union(_, branch) => plain(branch),
        Value::Record(fields) => fields.iter().map(|(name, field)| (name.clone(), plain(field))).collect(),
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Map(items) => {
            let mut items: Vec<_> = items.iter().map(|(key, item)| (key.clone(), plain(item))).collect();
            items.sort_by(|a, b| a.0.cmp(&b.0));
            items.into_iter().collect()
        }
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => json!(hex::encode(bytes)),
        Value::Float(number) => json!(f64::from(*number)),
        Value::Double(number) => json!(number),
        other => other.clone().try_into().expect("the value has a JSON form"),
    }
}

pub fn strip_logical_types(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(strip_logical_types),
        Json::Object(members) => {
            members.remove("logicalType");
            members.values_mut().for_each(strip_logical_types);
        }
        _ => {}
    }
}

fn collect_records(schema: &Schema, found: &mut HashMap<Name, Schema>) {
    match schema {
        Schema::Record(record) => {
            found.insert(record.name.clone(), schema.clone());
            for field in &record.fields {
                collect_records(&field.schema, found);
            }
        }
        Schema::Union(union) => {
            for branch in union.variants() {
                collect_records(branch, found);
            }
        }
        Schema::Array(array) => collect_records(&array.items, found),
        Schema::Map(map) => collect_records(&map.types, found),
        _ => {}
    }
}
