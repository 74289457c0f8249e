//! Kafka to Kafka, as whole processes, on a real broker. The contenders take turns, so drift affects all alike.

use std::cell::Cell;
use std::process::Command;

use reschema_sandbox::{Capture, RegistryServer};
use serde_json::json;

use crate::copy;
use crate::measure::{Cost, RUNS, Spread, cost, heading, reschema};
use crate::support::{Kafka, Stage};
use crate::workloads::{Workload, debezium, debezium_with_random_content, others};

/// A broker and a registry of its own, with a workload in them.
pub struct Arena {
    pub stage: Stage,
    pub workload: Workload,
    runs: Cell<usize>,
    _servers: (Kafka, RegistryServer),
}

impl Arena {
    pub fn new(workload: Workload, partitions: i32) -> Self {
        let kafka = Kafka::compiled();
        let registry = RegistryServer::start().unwrap();
        let stage = Stage::on(&kafka.address, &registry.url());
        registry.load(&workload.capture).unwrap();
        stage.create_all(
            workload.topics().iter().flat_map(|topic| [(*topic).to_owned(), format!("out.{topic}")]),
            partitions,
        );
        let mut config = workload.config();
        if workload.is_json() {
            config["value.format"] = json!("json");
            config["key.format"] = json!("bytes");
        }
        stage.folder.write("job", config.to_string());
        let arena = Self { stage, workload, runs: 0.into(), _servers: (kafka, registry) };
        arena.fill(arena.workload.size);
        arena
    }

    pub fn fill(&self, count: usize) {
        let mut records = self.workload.capture.records.iter().cycle().take(count).cloned().peekable();
        let chunk = 50_000_000 / self.workload.values().next().unwrap().len().max(500);
        while records.peek().is_some() {
            let mut records: Vec<_> = records.by_ref().take(chunk).collect();
            if self.workload.random_bytes > 0 {
                for record in &mut records {
                    let random = std::iter::repeat_with(|| fastrand::u8(..)).take(self.workload.random_bytes);
                    record.headers.push(("trace".to_owned(), Some(random.collect())));
                }
            }
            self.stage.produce(&records);
        }
    }

    /// Builds a `reschema` command for the job, with the job name of the last run.
    pub fn command(&self, line: &str) -> Command {
        let Stage { kafka, registry, folder, .. } = &self.stage;
        let job = format!(
            "-c job --name run{} --topics {} --bootstrap-server {kafka} --registry {}",
            self.runs.get(),
            self.topics(),
            registry.url()
        );
        let mut command =
            reschema(&format!("{line} {job} {}", if line.contains("--to") { "" } else { "--to out.${topic}" }));
        command.current_dir(folder.path(""));
        command
    }

    pub fn next_name(&self) -> String {
        self.runs.set(self.runs.get() + 1);
        format!("run{}", self.runs.get())
    }

    pub fn ours(&self, flags: &str, records: usize) -> Cost {
        self.next_name();
        let cost = cost(&mut self.command(&format!("run --until-end {flags}")));
        assert!(cost.out.lines().last().unwrap().contains(&format!(" {records}  ")), "{}", cost.out);
        cost
    }

    fn copy(&self) -> Cost {
        cost(&mut copy::command(&self.stage.kafka, &self.topics(), self.workload.size))
    }

    /// Runs Connect's stack. The times are those of its best pass.
    fn java(&self) -> Cost {
        let size = self.workload.size;
        let (cost, answer) =
            self.workload.java(json!({ "servers": self.stage.kafka, "topics": self.topics(), "records": size }));
        let seconds = |figure: &str| answer[figure].as_f64().unwrap() * size as f64 / 1e9;
        Cost { cpu: seconds("nanos"), wall: seconds("wall"), ..cost }
    }

    fn topics(&self) -> String {
        self.workload.topics().into_iter().collect::<Vec<_>>().join(",")
    }
}

/// Prints a row, and returns its CPU and its rate.
pub fn row(name: &str, records: usize, runs: &[Cost]) -> [f64; 2] {
    let cpu = Spread::of(runs.iter().map(|run| run.cpu * 1e9 / records as f64));
    let rate = Spread::of(runs.iter().map(|run| records as f64 / run.wall / 1e3));
    let memory = Spread::of(runs.iter().map(|run| run.megabytes));
    println!("| {name} | {cpu} | {rate} | {memory} |");
    [cpu.median(), rate.median()]
}

pub fn start_table(title: &str) {
    heading(&[title, "CPU ns for each record", "Thousand records a second", "Peak MB"]);
}

fn in_turn<const N: usize>(runs: usize, contenders: [&dyn Fn() -> Cost; N]) -> [Vec<Cost>; N] {
    let mut costs = [(); N].map(|()| Vec::new());
    // The first round warms the broker.
    for round in 0..=runs {
        for (run, costs) in contenders.iter().zip(&mut costs) {
            let cost = run();
            if round > 0 {
                costs.push(cost);
            }
        }
    }
    costs
}

pub fn report_debezium() {
    let variants = [
        ("`run`, exactly-once", "--set delivery=exactly-once"),
        ("`run`, `tasks.max=2`", "--set tasks.max=2"),
        ("`run`, `kafka.client=librdkafka`", "--set kafka.client=librdkafka"),
    ];
    compare(debezium(), &variants);
}

pub fn report_random_content() {
    compare(debezium_with_random_content(), &[("`run`, exactly-once", "--set delivery=exactly-once")]);
}

/// Each variant has a name and flags.
fn compare(workload: Workload, variants: &[(&str, &str)]) {
    let arena = Arena::new(workload, Capture::PARTITIONS);
    let size = arena.workload.size;
    let [usual, copy] = in_turn(RUNS, [&|| arena.ours("", size), &|| arena.copy()]);
    start_table(arena.workload.name);
    let usual = row("`run`", size, &usual);
    let copy = row("Plain copy", size, &copy);
    for (name, flags) in variants {
        let [runs] = in_turn(RUNS, [&|| arena.ours(flags, size)]);
        row(name, size, &runs);
    }
    let java = row("Connect's stack", size, &[arena.java()]);
    println!(
        "\nCPU: {:.1} times less than Connect, and {:.2} of the plain copy.",
        java[0] / usual[0],
        usual[0] / copy[0]
    );
    println!("Rate: {:.2} of the plain copy.", usual[1] / copy[1]);
}

pub fn report_two_clusters() {
    let arena = Arena::new(debezium(), Capture::PARTITIONS);
    let second = Kafka::compiled();
    let targets = arena.workload.topics().into_iter().map(|topic| format!("out.{topic}"));
    Stage::on(&second.address, arena.stage.registry.url()).create_all(targets, Capture::PARTITIONS);
    let size = arena.workload.size;
    let ours = |delivery| {
        arena.ours(&format!("--set target.bootstrap.servers={} --set delivery={delivery}", second.address), size)
    };
    let [usual, once] = in_turn(RUNS, [&|| ours("at-least-once"), &|| ours("exactly-once")]);
    start_table("A million Debezium records, to a second cluster");
    let usual = row("`run`", size, &usual);
    let once = row("`run`, exactly-once", size, &once);
    println!("\nExactly-once: {:.2} of the usual rate.", once[1] / usual[1]);
}

pub fn report_others() {
    start_table("Workload");
    for workload in others() {
        let name = workload.name;
        let size = workload.size;
        let arena = Arena::new(workload, Capture::PARTITIONS);
        let [ours, copy] = in_turn(3, [&|| arena.ours("", size), &|| arena.copy()]);
        row(name, size, &ours);
        row("… plain copy", size, &copy);
        row("… Connect's stack", size, &[arena.java()]);
    }
}

pub fn keep_servers() {
    let arena = Arena::new(debezium(), Capture::PARTITIONS);
    println!("{:?}\nEnter ends the servers.", arena.command("run --until-end"));
    std::io::stdin().lines().next();
}
