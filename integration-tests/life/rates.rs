//! The limits on an instance's rate. A slow machine can only make a run longer, so no test here has an upper bound.

use std::time::{Duration, Instant};

use super::{numbers, scene};
use crate::support::{numbered, wait_until};

#[test]
fn each_limit_holds_for_all_workers_together() {
    // Each record has 15 bytes.
    for (topic, limit) in [("slow-records", "max.records.per.second=50"), ("slow-bytes", "max.bytes.per.second=750")] {
        let (stage, job) = scene(topic, 4, 100..300);
        let started = Instant::now();
        stage.run(&format!("run {job} --until-end --set tasks.max=2 --set {limit}")).expect(0, &[]);
        assert!(started.elapsed() > Duration::from_millis(3700), "{limit}: {:?}", started.elapsed());
        assert_eq!(numbers(&stage, &format!("out.{topic}")), Vec::from_iter(100..300));
    }
}

#[test]
fn a_throttled_job_commits_and_stops_when_it_is_told_to() {
    let (stage, job) = scene("slow-stop", 1, 0..0);
    stage.produce(&numbered("slow-stop", 1, 0..1000));
    let service = stage.start(&format!("run {job} --set max.bytes.per.second=1 --set delivery=exactly-once"));
    wait_until("the first record is committed", || stage.committed("slow-stop", "slow-stop") > Some(0));
    service.signal("TERM").expect(0, &[]);
    assert!(stage.committed("slow-stop", "slow-stop") < Some(20));

    for setting in ["max.records.per.second=0", "max.bytes.per.second=10MB"] {
        stage.run(&format!("run {job} --set {setting}")).expect(2, &["must be a whole number from 1"]);
    }
}
