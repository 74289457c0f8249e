//! Interrupting a registrar from another thread.

use std::thread;
use std::time::{Duration, Instant};

use reschema_schema_model::Level;
use reschema_wire::internal::Access;
use reschema_wire::{Error, Registry, RegistryError, RewriterOptions};
use serde_json::json;

use crate::support::{Pair, SET_NAMESPACE, Worker, call, schema_of};

const LONG: Duration = Duration::from_secs(60);

/// Rewrites a record, and interrupts that once the registries have had calls that begin with each of `triggers`, in
/// this order. It must then end soon, with a transient error.
fn interrupt_record(pair: &Pair, options: RewriterOptions, triggers: &[&str]) {
    let registrar = pair.registrar(&[SET_NAMESPACE], options, Access::Write);
    pair.take_calls();
    thread::scope(|scope| {
        let working = scope.spawn(|| Worker::new(&registrar).value("t", "0000000001 02"));
        let mut triggers = triggers.iter().peekable();
        while let Some(next) = triggers.peek() {
            assert!(!working.is_finished(), "it has ended before {next}");
            thread::sleep(Duration::from_millis(1));
            for call in pair.take_calls() {
                triggers.next_if(|trigger| call.starts_with(*trigger));
            }
        }
        registrar.interrupt();
        let start = Instant::now();
        let result = working.join().unwrap();
        assert!(matches!(&result, Err(Error::Registry(error)) if error.is_transient()), "{result:?}");
        assert!(start.elapsed() < Duration::from_secs(5));
    });
}

/// A history of three versions, and a target that is slow enough to be interrupted in the middle of it.
fn slow_pair(types: [&str; 3]) -> Pair {
    let pair = Pair::new();
    pair.source.set_level("t-value", Level::None).unwrap();
    for ty in types {
        pair.add("t-value", &schema_of(ty));
    }
    pair.source.set_level("t-value", Level::Backward).unwrap();
    pair.servers[1].set_latency(Duration::from_millis(50));
    pair
}

#[test]
fn it_ends_a_back_off() {
    let mut pair = Pair::new();
    pair.source = Registry::builder(&pair.servers[0].url()).first_wait(LONG).longest_wait(LONG).build().unwrap();
    pair.servers[0].fail_matching("/", 503);
    interrupt_record(&pair, RewriterOptions::default(), &["GET"]);
}

#[test]
fn it_ends_the_wait_for_an_id_and_does_not_make_the_record_bad() {
    let mut pair = Pair::new();
    pair.source = Registry::builder(&pair.servers[0].url()).max_lag(LONG).build().unwrap();
    interrupt_record(&pair, RewriterOptions::default(), &["GET /schemas/ids/1"]);
}

#[test]
fn it_ends_the_wait_for_a_rate_limit() {
    let pair = Pair::new();
    pair.servers[0].limit_rate(0);
    interrupt_record(&pair, RewriterOptions::default(), &["GET"]);
}

#[test]
fn later_calls_fail_at_once_and_other_users_of_the_client_go_on() {
    let pair = Pair::new();
    let registrar = pair.registrar(&[], RewriterOptions::default(), Access::Write);
    let mut survey = registrar.survey(&["t".to_owned()], &|| {}).unwrap();
    registrar.interrupt();
    pair.take_calls();
    assert!(registrar.survey(&["t".to_owned()], &|| {}).as_ref().is_err_and(RegistryError::is_transient));
    assert!(registrar.register(&mut survey).as_ref().is_err_and(RegistryError::is_transient));
    assert!(matches!(Worker::new(&registrar).value("t", "0000000001 02"), Err(Error::Registry(_))));
    assert!(pair.take_calls().is_empty());
    pair.source.subjects().unwrap();
}

#[test]
fn a_deleted_version_does_not_stay_live() {
    let pair = slow_pair(["int", "long", "double"]);
    call(&pair.source, "DELETE", "/subjects/t-value/versions/1", json!(null));
    interrupt_record(&pair, RewriterOptions::default(), &["POST /subjects/t-value/versions"]);
    assert!(pair.target.version("t-value", 1).unwrap().is_some());
    assert!(!pair.target.versions("t-value").unwrap().contains(&1));
}

#[test]
fn a_level_that_was_lifted_for_a_break_is_put_back() {
    let pair = slow_pair(["int", "string", "bytes"]);
    // The new subject gets its level, and then NONE for its second version.
    interrupt_record(&pair, RewriterOptions::default(), &["PUT /config/t-value", "PUT /config/t-value"]);
    assert_eq!(pair.target.level("t-value").unwrap(), Some(Level::Backward));
}

#[test]
fn an_import_restores_the_mode() {
    let mut pair = slow_pair(["int", "long", "double"]);
    pair.target = pair.target.in_context("empty");
    let mut options = RewriterOptions::default();
    options.preserves_ids = true;
    interrupt_record(&pair, options, &["POST /subjects/%3A.empty%3At-value/versions"]);
    assert!(pair.target.versions("t-value").unwrap().len() < 3);
    let mode = call(&pair.target, "GET", "/mode/:.empty:t-value?defaultToGlobal=true", json!(null));
    assert_eq!(mode["mode"], "READWRITE");
}
