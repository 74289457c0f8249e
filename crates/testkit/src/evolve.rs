//! Pairs of schemas, of which one is a few random edits away from the other. Not every edit leaves a
//! valid schema.

use fastrand::Rng;
use serde_json::{Value, json};

const PRIMITIVES: [&str; 7] = ["boolean", "int", "long", "float", "double", "bytes", "string"];

/// Returns a random schema and an edited copy of it, in random order. The schema may have recursion, reused types,
/// enums, and unions inside the records and arrays of other unions.
pub fn evolved_pair(seed: u64) -> [Value; 2] {
    let mut evolver = Evolver { rng: Rng::with_seed(seed), names: 0, known: Vec::new() };
    let old = evolver.record(2);
    let mut new = old.clone();
    for _ in 0..evolver.rng.u32(1..4) {
        evolver.edit(&mut new);
    }
    let mut pair = [old, new];
    evolver.rng.shuffle(&mut pair);
    pair
}

struct Evolver {
    rng: Rng,
    names: u32,
    /// The types that may be referred to. Unfinished records are among them, which gives recursion.
    known: Vec<String>,
}

impl Evolver {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn named(&mut self, prefix: &str, mut definition: Value) -> Value {
        let name = self.name(prefix);
        self.known.push(name.clone());
        definition["name"] = json!(name);
        definition
    }

    fn record(&mut self, depth: u32) -> Value {
        let mut record = self.named("R", json!({ "type": "record" }));
        record["fields"] = (0..self.rng.u32(1..4)).map(|_| self.field(depth)).collect();
        record
    }

    fn field(&mut self, depth: u32) -> Value {
        let name = self.name("f");
        match self.rng.u32(..8) {
            0 | 1 => json!({ "name": name, "type": ["null", self.single(depth)], "default": null }),
            2 => json!({ "name": name, "type": ["null", self.rng.choice(&self.known)], "default": null }),
            3 => json!({ "name": name, "type": "int", "default": 1 }),
            _ => json!({ "name": name, "type": self.any(depth) }),
        }
    }

    fn any(&mut self, depth: u32) -> Value {
        if self.rng.u32(..4) > 0 {
            return self.single(depth);
        }
        let mut branches = vec![
            json!("null"),
            json!("boolean"),
            self.single(depth),
            self.named("E", json!({ "type": "enum", "symbols": ["A"] })),
        ];
        branches.dedup();
        branches.split_off(self.rng.usize(..3)).into()
    }

    fn single(&mut self, depth: u32) -> Value {
        match self.rng.u32(..if depth == 0 { 7 } else { 12 }) {
            0..3 => json!(self.rng.choice(PRIMITIVES)),
            3 | 4 => self.logical(),
            5 => self.named("E", json!({ "type": "enum", "symbols": ["A", "B", "C"] })),
            6 => self.named("F", json!({ "type": "fixed", "size": 4 })),
            7 => json!({ "type": "array", "items": self.any(depth - 1) }),
            8 => json!({ "type": "map", "values": self.any(depth - 1) }),
            _ => self.record(depth - 1),
        }
    }

    fn logical(&mut self) -> Value {
        let times = [
            ("int", "date"),
            ("int", "time-millis"),
            ("long", "time-micros"),
            ("long", "timestamp-millis"),
            ("long", "timestamp-micros"),
            ("long", "local-timestamp-millis"),
        ];
        match times.get(self.rng.usize(..10)) {
            Some((ty, logical)) => json!({ "type": ty, "logicalType": logical }),
            None => {
                let precision = self.rng.u32(4..8);
                let scale = self.rng.u32(..4);
                json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
            }
        }
    }

    /// Descends along a random path, and edits the type at which it stops.
    fn edit(&mut self, ty: &mut Value) {
        let goes_on = self.rng.u32(..4) > 0;
        if let Some(branches) = ty.as_array_mut() {
            let at = self.rng.usize(..branches.len());
            match self.rng.u32(..4) {
                _ if goes_on => self.edit(&mut branches[at]),
                0 => branches.push(self.single(0)),
                1 if branches.len() > 1 => drop(branches.remove(at)),
                2 => branches.reverse(),
                _ => *ty = branches[at].take(),
            }
        } else if goes_on && let Some(key) = ["items", "values"].into_iter().find(|key| ty.get(key).is_some()) {
            self.edit(&mut ty[key]);
        } else if goes_on
            && let Some(fields) = ty.get_mut("fields").and_then(Value::as_array_mut)
            && !fields.is_empty()
        {
            self.edit_field(fields);
        } else if ty.get("name").is_some() {
            self.edit_named(ty);
        } else {
            *ty = match self.rng.u32(..6) {
                0 => json!(["null", ty]),
                1..4 if ty.get("logicalType").is_some() => self.logical(),
                _ => json!(self.rng.choice(PRIMITIVES)),
            };
        }
    }

    fn edit_field(&mut self, fields: &mut Vec<Value>) {
        let at = self.rng.usize(..fields.len());
        match self.rng.u32(..12) {
            0 => fields.push(self.field(0)),
            1 => drop(fields.remove(at)),
            2 => fields[at]["name"] = json!(self.name("g")),
            3 | 4 => {
                fields[at]["aliases"] = json!([fields[at]["name"]]);
                fields[at]["name"] = json!(self.name("g"));
            }
            5 if fields[at]["type"] == "int" => fields[at]["default"] = json!(2),
            _ => self.edit(&mut fields[at]["type"]),
        }
    }

    fn edit_named(&mut self, ty: &mut Value) {
        let old = format!(".{}", ty["name"].as_str().unwrap_or_default());
        match (self.rng.u32(..7), ty["type"].as_str()) {
            (0 | 1, _) => ty["namespace"] = json!("moved"),
            (2, _) => {
                ty["namespace"] = json!("moved");
                ty["aliases"] = json!([old]);
            }
            (3, _) => {
                ty["name"] = json!(self.name("N"));
                ty["aliases"] = if self.rng.bool() { json!([old]) } else { json!([]) };
            }
            (4, Some("enum")) => {
                ty["symbols"] = json!(["B", "D"]);
                ty["default"] = json!("D");
            }
            (_, Some("enum")) => ty["symbols"] = json!(["A", "B", "C", "D"][..self.rng.usize(1..5)]),
            (_, Some("fixed")) => ty["size"] = json!(5),
            _ => *ty = json!(["null", ty]),
        }
    }
}
