//! SIGTERM ends a job cleanly, whatever it is doing.

use std::time::Duration;

use crate::support::{Pair, Stage, json_job, numbered, one, wait_until};

/// Stops two instances of a job this long after the second has begun to join the first one's group.
fn stop_during_a_rebalance(topic: &str, delay: Duration) {
    let stage = Stage::schemaless();
    stage.create(topic, 8, &[]);
    // With quick heartbeats, the steps of a rebalance follow each other closely. With the long session, no time-out
    // ends a rebalance that is stuck. With rare commits, the workers have offsets to commit when they stop.
    let command = format!(
        "run {} --set tasks.max=4 --set source.heartbeat.interval.ms=10 --set source.session.timeout.ms=120000 \
         --set commit.interval.ms=10000",
        json_job(topic)
    );
    let first = stage.start(&command);
    stage.await_members(topic, 4);
    stage.produce(&numbered(topic, 8, 0..80));
    wait_until("the records are copied", || stage.read(&format!("out.{topic}")).len() >= 80);

    let second = stage.start(&command);
    wait_until("the second instance joins", || {
        stage.stable_members(topic) != Some(4) && second.log("err").contains("reading as group")
    });
    std::thread::sleep(delay);
    first.send("TERM");
    second.send("TERM");
    first.finish().expect(0, &[]);
    second.finish().expect(0, &[]);
}

#[test]
fn a_job_of_several_workers_stops_cleanly_during_a_rebalance() {
    // Which step of the rebalance the signal meets is a matter of chance, so many jobs try.
    for round in 0..4 {
        std::thread::scope(|scope| {
            for job in 0..6 {
                let topic = format!("rebalanced-{round}-{job}");
                scope.spawn(move || stop_during_a_rebalance(&topic, Duration::from_millis(5 * job)));
            }
        });
    }
}

#[test]
fn a_job_that_is_stopped_at_its_first_look_at_the_schemas_registers_few_more() {
    let topics: Vec<_> = (0..40).map(|number| format!("unseen-{number}")).collect();
    let pair = Pair::new([&[], &[]]);
    let stage = Stage::with_registry(pair.source.url());
    stage.create_all(topics.iter().cloned(), 1);
    for (number, topic) in topics.iter().enumerate() {
        stage.register(&format!("{topic}-value"), &one(&format!("Row{number}"), "int"));
    }
    let [source, target] = &pair.servers;
    source.take_requests();
    target.set_latency(Duration::from_millis(100));

    let has_begun_to_read = || !source.take_requests().is_empty();
    let has_begun_to_register = || !pair.writes().is_empty();
    let moments: [(&str, &dyn Fn() -> bool); 2] =
        [("reads", &has_begun_to_read), ("registers", &has_begun_to_register)];
    for (moment, has_come) in moments {
        pair.writes();
        let job = format!("--name unseen-{moment} --topics-regex unseen-.* --to {moment}.${{topic}}");
        let running = stage.start(&format!("run {job} {}", pair.to_target()));
        wait_until(&format!("the job {moment} schemas"), has_come);
        running.signal("TERM").expect(0, &[]);
        let registered = pair.target.subjects().unwrap().iter().filter(|subject| subject.starts_with(moment)).count();
        assert!(registered < topics.len() / 2, "stopped while it {moment}, the job registered {registered} subjects");
    }
}
