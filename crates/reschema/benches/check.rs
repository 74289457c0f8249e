//! `reschema check` as a whole process: one pair, 1,000 subjects of 10 versions, types reused at many levels, and
//! trees against git. Then the memory of `registry pull`, from the sandbox's registry.

#[allow(dead_code, reason = "the other benchmark uses the rest of it")]
#[path = "peers/measure.rs"]
mod measure;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use reschema_sandbox::{Capture, CapturedSchema, RegistryServer};
use reschema_testkit::{json_lines, record};
use serde_json::{Value, json};

use self::measure::{RUNS, Spread, cost, reschema};

fn time(name: &str, folder: &Path, line: &str, expected: &str, runs: usize) {
    let run = |_| {
        let start = Instant::now();
        let output =
            Command::new(env!("CARGO_BIN_EXE_reschema")).current_dir(folder).args(line.split(' ')).output().unwrap();
        let elapsed = start.elapsed();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(report.contains(expected), "{report}");
        elapsed
    };
    let mut times: Vec<_> = (0..runs).map(run).collect();
    times.sort();
    println!("{name}: median {:.1?}, from {:.1?} to {:.1?}", times[runs / 2], times[0], times[runs - 1]);
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    };
    let history = |capture: &str, subject: &str| -> Vec<String> {
        let lines = json_lines(&format!("captures/{capture}/schemas.jsonl"))
            .into_iter()
            .filter(|line| line["subject"] == subject);
        lines.map(|line| line["schema"].as_str().unwrap().to_owned()).collect()
    };

    let envelopes = history("shop-debezium", "shop.public.orders-value");
    write("old.avsc", &envelopes[0]);
    write("new.avsc", &envelopes[2]);
    time("one pair of Debezium envelopes", folder.path(), "check new.avsc --against old.avsc", "1 subject", 21);

    let mut schema: Value = serde_json::from_str(&history("shop-jdbc", "shop-customers-value")[0]).unwrap();
    for version in 0..10 {
        schema["fields"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "name": format!("added{version}"), "type": ["null", "int"], "default": null }));
        for table in 0..1000 {
            schema["name"] = json!(format!("table{table}"));
            write(&format!("v{version}/table{table}-value.avsc"), &schema.to_string());
        }
    }
    let line = "check v9 --level FULL_TRANSITIVE --against v0 v1 v2 v3 v4 v5 v6 v7 v8";
    time("1,000 subjects of 10 versions", folder.path(), line, "1000 subjects: 0 errors, 0 warnings", 5);

    for levels in [10, 20, 40, 80] {
        for (file, leaf) in [("old.avsc", r#""int""#), ("new.avsc", r#""string""#)] {
            let wrap = |inner: String, level| {
                record(&format!("T{}", level + 1), &[("a", &inner), ("b", &format!("\"T{level}\""))])
            };
            write(file, &(0..levels).fold(record("T0", &[("x", leaf)]), wrap));
        }
        time(
            &format!("a type reused at {levels} levels"),
            folder.path(),
            "check new.avsc --against old.avsc",
            "type-mismatch",
            5,
        );
    }

    let table: Value = serde_json::from_str(&history("shop-jdbc", "shop-customers-value")[0]).unwrap();
    for size in [1000, 10_000] {
        tree_against_git(&table, size);
    }
    for size in [10_000, 100_000] {
        pull(&table, size);
    }
}

fn measure(name: &str, folder: &Path, line_of_run: impl Fn(usize) -> String, expected: &str) {
    let costs: Vec<_> = (0..RUNS).map(|run| cost(reschema(&line_of_run(run)).current_dir(folder))).collect();
    assert!(costs.iter().all(|cost| cost.out.contains(expected)), "{}", costs[0].out);
    let seconds = Spread::of(costs.iter().map(|cost| cost.wall));
    println!("{name}: {seconds} s, {} MB", Spread::of(costs.iter().map(|cost| cost.megabytes)));
}

/// A tenth of the files are shared types in IDL. Each other one is a table that uses two of those, in a folder of 20.
/// Every file changes.
fn tree_against_git(table: &Value, size: usize) {
    let folder = tempfile::tempdir().unwrap();
    let shared = size / 10;
    let write_tree = |added: &str| {
        let write = |name: String, text: String| {
            let path = folder.path().join("avro").join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        for index in 0..shared {
            let text = format!("namespace common; record T{index} {{ decimal(9, 2) amount; string? {added}; }}");
            write(format!("common/T{index}.avdl"), text.replace("; }", " = null; }"));
        }
        for index in shared..size {
            let mut schema = table.clone();
            schema["name"] = json!(format!("table{index}"));
            let fields = schema["fields"].as_array_mut().unwrap();
            fields.extend([1, 7].map(
                |step| json!({ "name": format!("part{step}"), "type": format!("common.T{}", index * step % shared) }),
            ));
            fields.push(json!({ "name": added, "type": "string", "default": "" }));
            write(format!("team{}/table{index}.avsc", index / 20), format!("{schema:#}"));
        }
    };
    write_tree("before");
    for line in ["init -q", "add .", "-c user.name=b -c user.email=b@localhost -c gc.auto=0 commit -qm first", "gc -q"]
    {
        assert!(Command::new("git").current_dir(&folder).args(line.split(' ')).status().unwrap().success());
    }
    write_tree("after");
    let name = format!("a tree of {size} schemas against git");
    let expected = format!("Compared {size} of {size}");
    measure(&name, folder.path(), |_| "check avro --against git:HEAD".into(), &expected);
}

/// Measures `registry pull` on `size` versions, ten for each subject.
fn pull(table: &Value, size: i32) {
    let folder = tempfile::tempdir().unwrap();
    let registry = RegistryServer::start().unwrap();
    let mut capture = Capture::default();
    for id in 1..=size {
        let mut schema = table.clone();
        schema["doc"] = json!(format!("version {id}"));
        capture.schemas.push(CapturedSchema {
            subject: format!("table{}-value", (id - 1) / 10),
            id,
            schema: schema.to_string(),
        });
    }
    registry.load(&capture).unwrap();
    // Each run gets a new folder: ext4 can be slow to create files just after many were deleted.
    let line = |run| format!("registry pull saved{run} --registry {}", registry.url());
    measure(&format!("pull of {size} versions"), folder.path(), line, &format!("Wrote {size} versions"));
}
