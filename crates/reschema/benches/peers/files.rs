//! `reschema file` as a whole process, on Debezium's events of one schema.

use std::process::Command;

use apache_avro::Codec;
use reschema_transform::internal::write_long;

use crate::measure::{RUNS, Spread, cost, heading, reschema};
use crate::support::Folder;
use crate::workloads::{Workload, debezium, id_of};

const RECORDS_A_BLOCK: usize = 250;

pub fn report() {
    let mut workload = debezium();
    let folder = Folder::new();
    workload.capture.schemas.retain(|schema| schema.subject == "shop.public.orders-value");
    workload.capture.schemas.truncate(1);
    workload
        .capture
        .records
        .retain(|record| record.value.as_ref().is_some_and(|value| id_of(value) == workload.capture.schemas[0].id));
    let (theirs, _) = workload.java_in_process();
    heading(&["A million records", "CPU ns for each", "Seconds", "MB", "Times less than Connect in process"]);
    for (name, codec, is_on_one_core) in
        [("Codec null", "null", false), ("Codec null, on one core", "null", true), ("Codec deflate", "deflate", false)]
    {
        folder.write("job", workload.config().to_string()).write("in", container(&workload, codec));
        let run = |_| {
            let command = reschema("file -c job in out");
            let mut command = if is_on_one_core { on_one_core(&command) } else { command };
            let cost = cost(command.current_dir(folder.path("")));
            // The output is removed now, so that the next run does not pay for freeing its blocks.
            std::fs::remove_file(folder.path("out")).map(|()| cost).unwrap()
        };
        let runs: Vec<_> = (0..RUNS).map(run).collect();
        assert!(runs.iter().all(|run| run.out.contains("1000000 written")));
        let cpu = Spread::of(runs.iter().map(|run| run.cpu * 1e3));
        let wall = Spread::of(runs.iter().map(|run| run.wall));
        let memory = Spread::of(runs.iter().map(|run| run.megabytes));
        println!("| {name} | {cpu} | {wall} | {memory} | {:.0} |", theirs.median() / cpu.median());
    }
    println!("\nOn these records, Connect takes {theirs} ns.");
}

/// Connect's figure is that of one thread, so this is the nearer comparison.
fn on_one_core(command: &Command) -> Command {
    let mut pinned = Command::new("taskset");
    pinned.args(["--cpu-list", "0"]).arg(command.get_program()).args(command.get_args());
    pinned
}

fn container(workload: &Workload, codec: &str) -> Vec<u8> {
    let sized = |bytes: &[u8], out: &mut Vec<u8>| {
        write_long(bytes.len() as i64, out);
        out.extend_from_slice(bytes);
    };
    let values: Vec<_> = workload.values().collect();
    let mut block: Vec<_> =
        values.iter().cycle().take(RECORDS_A_BLOCK).flat_map(|value| &value[5..]).copied().collect();
    codec.parse::<Codec>().unwrap().compress(&mut block).unwrap();
    let mut out = b"Obj\x01\x04".to_vec();
    for text in ["avro.codec", codec, "avro.schema", &workload.capture.schemas[0].schema] {
        sized(text.as_bytes(), &mut out);
    }
    out.extend([0; 17]);
    for _ in 0..workload.size / RECORDS_A_BLOCK {
        write_long(RECORDS_A_BLOCK as i64, &mut out);
        sized(&block, &mut out);
        out.extend([0; 16]);
    }
    out
}
