//! reschema beside its peers, in one run on the same records. It prints the tables of `docs/performance.md`.
//! Arguments choose sections by name; `servers` only sets up the main workload, for a profiler. It needs Linux, Go,
//! and what the integration tests need.

mod conform;
mod copy;
mod envelope;
mod files;
mod growth;
mod in_process;
mod latency;
mod measure;
mod over_kafka;
mod padded;
mod proxy;
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../../../../integration-tests/support/mod.rs"]
mod support;
mod verify;
mod workloads;

/// The binary uses this allocator too, so the figures measured in process are comparable.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments == ["servers"] {
        return over_kafka::keep_servers();
    }
    let sections: [(&str, fn()); 14] = [
        ("in-process", in_process::report),
        ("conform", conform::report),
        ("envelope", envelope::report),
        ("files", files::report),
        ("kafka", over_kafka::report_debezium),
        ("random", over_kafka::report_random_content),
        ("two-clusters", over_kafka::report_two_clusters),
        ("verify", verify::report),
        ("other-workloads", over_kafka::report_others),
        ("latency", latency::report),
        ("backlog", growth::report_backlog),
        ("padded", padded::report),
        ("growth", growth::report),
        ("proxy", proxy::report),
    ];
    for (name, report) in sections
        .into_iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|argument| argument == name))
    {
        println!("\n## {name}\n");
        report();
    }
}
