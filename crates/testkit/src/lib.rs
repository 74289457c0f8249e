//! Fixtures, generators and a reference implementation for reschema's tests and benchmarks. It uses none
//! of reschema's own code, so that it can judge it.

mod evolve;
mod generate;
mod idl;
mod reference;
mod steps;

use std::path::{Path, PathBuf};

pub use evolve::evolved_pair;
pub use generate::Generator;
pub use idl::random_idl;
pub use reference::{Codec, plain, strip_logical_types};
use serde_json::Value;
pub use steps::random_step;

/// Resolves a path that is relative to the root of the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

/// Reads a file in `testdata/`.
pub fn testdata(relative: &str) -> String {
    std::fs::read_to_string(path("testdata").join(relative)).expect("the test data is there")
}

pub fn json_lines(relative: &str) -> Vec<Value> {
    testdata(relative).lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
}

/// Bytes from hex, with spaces or without.
pub fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).expect("the text is hex")
}

/// A record schema from `name: type` pairs; the types are JSON.
pub fn record(name: &str, fields: &[(&str, &str)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, ty)| format!(r#"{{"name":"{name}","type":{ty}}}"#)).collect();
    format!(r#"{{"type":"record","name":"{name}","fields":[{}]}}"#, fields.join(","))
}

/// The keys of a chain, from steps such as `Flatten$Value delimiter=__`. Their aliases are t0, t1 and so on.
pub fn chain(steps: &[&str]) -> Vec<(String, String)> {
    let aliases: Vec<_> = (0..steps.len()).map(|index| format!("t{index}")).collect();
    let mut keys = vec![("transforms".to_owned(), aliases.join(","))];
    for (alias, step) in aliases.iter().zip(steps) {
        for word in step.split(' ') {
            let (option, value) = word.split_once('=').unwrap_or(("type", word));
            keys.push((format!("transforms.{alias}.{option}"), value.to_owned()));
        }
    }
    keys
}
