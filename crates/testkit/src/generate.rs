//! Random schemas, and random data for them, from a seed.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

const PRIMITIVES: [&str; 7] = ["boolean", "int", "long", "float", "double", "bytes", "string"];

pub struct Generator {
    pub rng: Rng,
    /// Complete definitions, in order, which later types may refer to.
    defined: Vec<String>,
    definitions: HashMap<String, Value>,
    names: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), defined: Vec::new(), definitions: HashMap::new(), names: 0 }
    }

    /// A record with nested, optional and reused records, unions, collections, defaults and attributes.
    pub fn schema(&mut self) -> Value {
        self.record(3)
    }

    /// A datum of a schema that this generator made. Some blocks of its arrays and maps state their size in bytes.
    pub fn datum(&mut self, schema: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(schema, &mut out);
        out
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn define(&mut self, definition: Value) -> Value {
        let name = definition["name"].as_str().unwrap_or_default().to_owned();
        self.defined.push(name.clone());
        self.definitions.insert(name, definition.clone());
        definition
    }

    fn record(&mut self, depth: u32) -> Value {
        let name = self.name("gen.R");
        let fields: Vec<_> = (0..self.rng.usize(usize::from(depth == 3)..6)).map(|_| self.field(depth)).collect();
        self.define(json!({ "type": "record", "name": name, "fields": fields }))
    }

    fn field(&mut self, depth: u32) -> Value {
        let name = self.name("f");
        let (ty, default) = match self.rng.u32(..12) {
            0..3 => (json!(["null", self.ty(depth)]), Some(Value::Null)),
            3 => (json!([self.ty(depth), "null"]), None),
            4 => (json!(["string", "null"]), Some(json!("unset"))),
            5 => {
                let mut branches = vec![json!("int"), json!("string"), json!("null"), self.record(0)];
                self.rng.shuffle(&mut branches);
                // The record may be referred to later, so it stays whichever others go.
                branches.retain(|branch| branch.is_object() || self.rng.bool());
                (Value::Array(branches), None)
            }
            _ => (self.ty(depth), None),
        };
        let mut field = json!({ "name": name, "type": ty });
        if let Some(default) = default {
            field["default"] = default;
        }
        field
    }

    fn ty(&mut self, depth: u32) -> Value {
        match self.rng.u32(..if depth == 0 { 7 } else { 14 }) {
            0..4 => json!(self.rng.choice(PRIMITIVES)),
            4 => json!({ "type": "long", "logicalType": "timestamp-micros", "connect.version": 1 }),
            5 => {
                let name = self.name("gen.E");
                self.define(json!({ "type": "enum", "name": name, "symbols": ["A", "B", "C"] }))
            }
            6 => {
                let name = self.name("gen.other.F");
                let size = self.rng.u32(1..5);
                self.define(json!({ "type": "fixed", "name": name, "size": size }))
            }
            7 => json!({ "type": "array", "items": self.ty(depth - 1) }),
            8 => json!({ "type": "map", "values": self.ty(depth - 1) }),
            9 if !self.defined.is_empty() => json!(self.rng.choice(&self.defined)),
            _ => self.record(depth - 1),
        }
    }

    fn write(&mut self, schema: &Value, out: &mut Vec<u8>) {
        if let Value::Array(branches) = schema {
            let index = self.rng.usize(..branches.len());
            long(index as i64, out);
            return self.write(&branches[index], out);
        }
        match schema.as_str().or(schema["type"].as_str()).unwrap_or_default() {
            "null" => {}
            "boolean" => out.push(self.rng.u8(..2)),
            "int" => long((self.rng.i32(..) >> self.rng.u32(..32)).into(), out),
            "long" => long(self.rng.i64(..) >> self.rng.u32(..64), out),
            "float" => out.extend(self.rng.f32().to_le_bytes()),
            "double" => out.extend(self.rng.f64().to_le_bytes()),
            "bytes" | "string" => self.text(out),
            "enum" => long(self.rng.i64(0..3), out),
            "fixed" => out.extend((0..schema["size"].as_u64().unwrap_or(0)).map(|_| self.rng.u8(..))),
            "record" => {
                for field in schema["fields"].as_array().into_iter().flatten() {
                    self.write(&field["type"], out);
                }
            }
            "array" => self.blocks(out, |this, out| this.write(&schema["items"], out)),
            "map" => self.blocks(out, |this, out| {
                this.text(out);
                this.write(&schema["values"], out);
            }),
            name => self.write(&self.definitions[name].clone(), out),
        }
    }

    fn text(&mut self, out: &mut Vec<u8>) {
        let length = self.rng.choice([0, 1, 5, 9, 70]).unwrap_or(0);
        long(length, out);
        out.extend((0..length).map(|_| self.rng.alphanumeric() as u8));
    }

    fn blocks(&mut self, out: &mut Vec<u8>, mut item: impl FnMut(&mut Self, &mut Vec<u8>)) {
        for _ in 0..self.rng.u32(..3) {
            let count = self.rng.i64(1..3);
            let mut items = Vec::new();
            for _ in 0..count {
                item(self, &mut items);
            }
            if self.rng.bool() {
                long(-count, out);
                long(items.len() as i64, out);
            } else {
                long(count, out);
            }
            out.extend(items);
        }
        out.push(0);
    }
}

/// Writes Avro's zigzag varint. `apache-avro` does not export its own, and reschema's is the code under test.
fn long(value: i64, out: &mut Vec<u8>) {
    let zigzag = ((value << 1) ^ (value >> 63)) as u64;
    let groups = (64 - zigzag.leading_zeros()).div_ceil(7).max(1);
    out.extend((0..groups).map(|at| (zigzag >> (7 * at)) as u8 & 0x7f | if at + 1 < groups { 0x80 } else { 0 }));
}
