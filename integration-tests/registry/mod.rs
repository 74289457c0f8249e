//! `registry push`, `pull` and `diff`.

mod diff;
mod folders;
mod trees;

use serde_json::Value;

use crate::support::{Finished, Pair};

impl Pair {
    fn pull(&self, line: &str) -> Finished {
        self.folder.run(&format!("registry pull {line} --registry {}", self.source.url()))
    }

    fn push(&self, line: &str) -> Finished {
        self.folder.run(&format!("registry push {line} --registry {}", self.target.url()))
    }

    /// "subject kind" for each difference between `first` and the target.
    fn differences(&self, first: &str) -> Vec<String> {
        let finished = self.folder.run(&format!("registry diff {first} {} --format json", self.target.url()));
        let report = finished.json();
        finished.expect(i32::from(report["same"] != true), &[]);
        let line = |difference: &Value| {
            format!("{} {}", difference["subject"].as_str().unwrap_or("*"), difference["kind"].as_str().unwrap())
        };
        report["differences"].as_array().unwrap().iter().map(line).collect()
    }
}
