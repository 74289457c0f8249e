//! A new version of a schema costs a few calls to the registry, and holds up no other topic.

use std::time::Duration;

use reschema_sandbox::{CapturedRecord, RegistryServer};

use crate::support::{Gate, Running, Stage, avro, one, wait_until};

/// Each topic has as many partitions.
const WORKERS: i32 = 4;

/// A running job that has copied records of two topics: `<name>-evolving`, whose subject has 40 versions, and
/// `<name>-steady`.
struct Scene {
    job: Running,
    stage: Stage,
    gate: Gate,
    registry: RegistryServer,
    evolving: String,
    steady: String,
}

fn version(number: usize) -> String {
    one("Row", "int").replacen('{', &format!(r#"{{"doc":"version {number}","#), 1)
}

impl Scene {
    fn new(name: &str) -> Self {
        let registry = RegistryServer::start().unwrap();
        let stage = Stage::with_registry(&registry.url());
        let evolving = format!("{name}-evolving");
        let steady = format!("{name}-steady");
        for (topic, versions) in [(&evolving, 40), (&steady, 1)] {
            stage.create(topic, WORKERS, &[]);
            for number in 1..=versions {
                stage.register(&format!("{topic}-value"), &version(number));
            }
        }
        let gate = Gate::before(registry.url());
        // Without the long time-out, a worker that waits for the registry would soon be let go.
        let job = stage.folder.start(&format!(
            "run --name {name} --topics {evolving},{steady} --to out.${{topic}} --namespace shop \
             --set tasks.max={WORKERS} --bootstrap-server {} --registry {} \
             --set source.schema.registry.http.read.timeout.ms=300000",
            stage.kafka, gate.url
        ));
        stage.await_members(name, WORKERS as usize);
        let scene = Self { job, stage, gate, registry, evolving, steady };
        scene.produce(&scene.evolving, &scene.register(&scene.evolving, 40));
        scene.produce(&scene.steady, &scene.register(&scene.steady, 1));
        scene.await_rounds(&scene.evolving, 1);
        scene.await_rounds(&scene.steady, 1);
        scene
    }

    /// Returns the prefix for records of this version, which is registered if it is new.
    fn register(&self, topic: &str, number: usize) -> Vec<u8> {
        self.stage.register(&format!("{topic}-value"), &version(number))
    }

    /// Writes a round: one record to each partition.
    fn produce(&self, topic: &str, frame: &[u8]) {
        let round = (0..WORKERS).map(|partition| CapturedRecord { partition, ..avro(topic, frame, &[2]) });
        self.stage.produce(&round.collect::<Vec<_>>());
    }

    #[track_caller]
    fn await_rounds(&self, topic: &str, rounds: usize) {
        wait_until(&format!("round {rounds} of {topic} is copied"), || {
            self.stage.read(&format!("out.{topic}")).len() >= rounds * WORKERS as usize
        });
    }
}

#[test]
fn other_topics_flow_while_the_registry_keeps_a_new_version_waiting() {
    let scene = Scene::new("patient");
    let new_frame = scene.register(&scene.evolving, 41);
    let steady_frame = scene.register(&scene.steady, 1);
    scene.gate.close();
    scene.produce(&scene.evolving, &new_frame);
    wait_until("the job asks for the new version", || scene.gate.has_held_a_request());
    for round in 2..=3 {
        scene.produce(&scene.steady, &steady_frame);
        scene.await_rounds(&scene.steady, round);
    }
    scene.gate.open();
    scene.await_rounds(&scene.evolving, 2);
    scene.job.signal("TERM").expect(0, &[]);
}

#[test]
fn a_new_version_of_a_long_history_costs_a_few_calls_among_all_workers() {
    let scene = Scene::new("thrifty");
    let new_frame = scene.register(&scene.evolving, 41);
    // The delay lets every worker meet the new version before the first has caught up.
    scene.registry.set_latency(Duration::from_millis(30));
    scene.registry.take_requests();
    scene.produce(&scene.evolving, &new_frame);
    scene.await_rounds(&scene.evolving, 2);
    let calls = scene.registry.take_requests();
    assert!(calls.len() < 25, "{} calls: {calls:#?}", calls.len());

    scene.registry.set_latency(Duration::ZERO);
    let history = scene.stage.history("out.thrifty-evolving-value");
    assert!(history.len() == 41 && history[40].contains("version 41"), "{history:?}");
    scene.job.signal("TERM").expect(0, &[]);
}
