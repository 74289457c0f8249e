//! Runs real workers and their state machines over a Kafka in memory, under faults that follow from a seed.
//!
//! `SIMULATION_SEEDS=FIRST..END` chooses the seeds, and `scripts/simulate` runs many.

mod checker;
mod clusters;
mod instance;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use self::world::World;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return 0..1000 };
    let (first, end) = text.split_once("..").expect("SIMULATION_SEEDS is a range such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_is_lost_or_reordered_and_exactly_once_repeats_nothing() {
    let mut faults = BTreeMap::<_, u64>::new();
    let mut failures = Vec::new();
    for seed in seeds() {
        let mut world = World::new(seed);
        if let Err(violation) = world.run() {
            failures.push(format!("SIMULATION_SEEDS={seed}..{}: {violation}", seed + 1));
        }
        for (fault, count) in world.faults() {
            *faults.entry(fault).or_default() += count;
        }
    }
    println!("{faults:#?}");
    assert!(
        failures.is_empty(),
        "{} of the seeds failed, the first:\n{}",
        failures.len(),
        failures[..failures.len().min(5)].join("\n")
    );

    // A simulation that meets no faults proves nothing.
    let wanted = [
        "rebalance",
        "eviction",
        "acknowledgement lost",
        "late acknowledgement",
        "aborted transaction",
        "crash",
        "stall",
        "slow registry",
        "two clusters",
        "copies of the positions deleted",
    ];
    if seeds().count() >= 100 {
        for fault in wanted {
            assert!(faults.contains_key(fault), "no seed met this fault: {fault}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let outcome = |seed| {
        let mut world = World::new(seed);
        (world.run(), world.faults(), world.targets())
    };
    for seed in 0..20 {
        assert!(outcome(seed) == outcome(seed), "seed {seed}");
    }
    assert!(outcome(0) != outcome(1));
}
