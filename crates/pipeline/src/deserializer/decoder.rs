//! Decodes Avro with `apache-avro`, which shares no code with the compiled programs that wrote the data.

use std::collections::HashSet;
use std::fmt;

use apache_avro::reader::datum::GenericDatumReader;
use reschema_schema_model::graph::{Body, Graph, Kind, Primitive, Type, TypeId};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

/// The most items that an array may have. Items that take no bytes, such as nulls, cost time without using up the
/// input.
const MAX_ITEMS: u32 = 100_000_000;

pub(crate) struct AvroDecoder(GenericDatumReader<'static>);

impl AvroDecoder {
    pub fn new(graph: &Graph) -> Result<Self, String> {
        let schema = apache_avro::Schema::parse(&skeleton(graph, &graph.root, &mut HashSet::new()))
            .map_err(|error| error.to_string())?;
        // The reader borrows its schema, and both are needed until the command ends.
        GenericDatumReader::builder(Box::leak(Box::new(schema))).build().map(Self).map_err(|error| error.to_string())
    }

    pub fn check(&self, mut datum: &[u8]) -> Result<(), String> {
        self.0.read_deser::<AnyValue>(&mut datum).map_err(|error| error.to_string())?;
        if datum.is_empty() { Ok(()) } else { Err(format!("{} bytes are left over after the Avro data", datum.len())) }
    }
}

/// Reduces a schema to what decides its encoding. `apache-avro` refuses some names, defaults and text that registries
/// and Java accept, and a faithful copy of those must not count as a difference.
fn skeleton(graph: &Graph, ty: &Type, defined: &mut HashSet<TypeId>) -> Value {
    let record = |name: String, types: Vec<Value>| {
        let fields =
            types.into_iter().enumerate().map(|(index, ty)| json!({ "name": format!("f{index}"), "type": ty }));
        json!({ "type": "record", "name": name, "fields": fields.collect::<Vec<_>>() })
    };
    match &ty.kind {
        Kind::Primitive(Primitive::String) => json!("bytes"),
        Kind::Primitive(primitive) => json!(primitive.name()),
        Kind::Array(item) => json!({ "type": "array", "items": skeleton(graph, item, defined) }),
        Kind::Map(item) => json!({ "type": "map", "values": skeleton(graph, item, defined) }),
        Kind::Union(branches) => {
            // A union cannot have `bytes` twice, so a string beside bytes stays a string.
            let has_bytes = branches.iter().any(|branch| branch.kind == Kind::Primitive(Primitive::Bytes));
            let is_text = |ty: &Type| has_bytes && ty.kind == Kind::Primitive(Primitive::String);
            branches
                .iter()
                .map(|branch| if is_text(branch) { json!("string") } else { skeleton(graph, branch, defined) })
                .collect()
        }
        Kind::Named(id) => match (format!("T{}", id.0), &graph[*id].body) {
            (name, _) if !defined.insert(*id) => json!(name),
            (name, Body::Fixed { size }) => json!({ "type": "fixed", "name": name, "size": size }),
            (name, Body::Enum { .. }) => record(name, vec![json!("int")]),
            (name, Body::Record { fields, .. }) => {
                record(name, fields.iter().map(|field| skeleton(graph, &field.ty, defined)).collect())
            }
        },
    }
}

/// Accepts any value and keeps nothing. `IgnoredAny` would do, but `apache-avro` refuses it for field names.
struct AnyValue;

impl<'de> Deserialize<'de> for AnyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! take {
    ($($method:ident: $ty:ty),*) => {
        $(fn $method<E: Error>(self, _: $ty) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Self;

    take!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_bytes: &[u8]);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        for _ in 0..MAX_ITEMS {
            if items.next_element::<Self>()?.is_none() {
                return Ok(self);
            }
        }
        Err(A::Error::custom(format!("an array has more than {MAX_ITEMS} items")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use reschema_schema_model::Schema;
    use reschema_testkit::Generator;

    use super::*;

    #[test]
    fn whole_datums_pass_and_padded_ones_do_not() {
        for seed in 0..200 {
            let mut generator = Generator::new(seed);
            let schema = generator.schema();
            let decoder = AvroDecoder::new(Schema::parse(&schema.to_string()).unwrap().graph()).unwrap();
            let datum = generator.datum(&schema);
            assert_eq!(decoder.check(&datum), Ok(()), "seed {seed}: {schema}");
            assert!(decoder.check(&[&datum[..], &[0]].concat()).is_err());
        }
    }
}
