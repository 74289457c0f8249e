//! Which client moves a job's records.

use crate::support::{Stage, json_job, numbered};

const FALLBACK: &str = "records go through librdkafka";

#[test]
fn a_property_that_the_native_client_does_not_honour_selects_librdkafka_and_says_so() {
    let stage = Stage::schemaless();
    stage.create("racked", 1, &[]);
    let run = |round: i32, flags: &str, status, words: &[&str]| {
        stage.produce(&numbered("racked", 1, round..round + 1));
        stage.run(&format!("run {} --until-end --verbose {flags}", json_job("racked"))).expect(status, words).err
    };
    // librdkafka says when it fetches, if it is asked to.
    let debug = "--set source.debug=fetch";
    let fetches = "Fetch topic racked";
    run(0, debug, 0, &[FALLBACK, "source.debug", fetches]);
    run(1, "--set target.compression.level=3", 0, &[FALLBACK, "target.compression.level"]);
    assert!(!run(2, &format!("{debug} --set kafka.client=librdkafka"), 0, &[fetches]).contains(FALLBACK));
    run(
        3,
        "--set source.client.rack=a --set kafka.client=native",
        2,
        &["source.client.rack: the native client does not support"],
    );
    assert!(!run(4, "--set target.linger.ms=20 --set source.session.timeout.ms=9000", 0, &[]).contains(FALLBACK));
    assert_eq!(stage.read("out.racked").len(), 5);
}
