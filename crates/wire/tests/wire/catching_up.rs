//! A subject that gains a version while its topic is being rewritten.

use std::thread;
use std::time::Duration;

use reschema_testkit::record;
use reschema_transform::Part;
use reschema_wire::internal::{Access, Registrar};
use reschema_wire::{Reference, Registry, RewriterOptions, SchemaId, SchemaText};
use serde_json::json;

use crate::support::{Pair, SET_NAMESPACE, Worker, call, prepare};

/// Schemas that are all compatible, and whose records are the one byte 02.
fn variant(name: &str, number: usize) -> String {
    record(name, &[("n", &format!(r#""int","doc":"variant {number}""#))])
}

fn add_variant(pair: &Pair, number: usize) -> i32 {
    pair.source.register("t-value", &SchemaText::new(variant("M", number))).unwrap()
}

/// Rewrites a record of this source id, and returns the schema that a reader of the target gets for it.
fn rewrite(pair: &Pair, registrar: &Registrar, id: i32) -> String {
    let value = Worker::new(registrar).value("t", &format!("00{id:08x} 02")).unwrap();
    let id = i32::from_be_bytes(value[1..5].try_into().unwrap());
    pair.target.schema(SchemaId::Id(id)).unwrap().unwrap().text
}

/// Those of `calls` that could change a registry.
fn writes(mut calls: Vec<String>) -> Vec<String> {
    calls.retain(|call| !call.starts_with("GET") && (!call.starts_with("POST") || call.ends_with("/versions")));
    calls
}

fn hard_delete(registry: &Registry) {
    call(registry, "DELETE", "/subjects/t-value", json!(null));
    call(registry, "DELETE", "/subjects/t-value?permanent=true", json!(null));
}

/// The calls that four workers make together when version `length + 1` comes. `add` registers a version.
fn calls_to_catch_up(pair: &Pair, options: RewriterOptions, length: usize, add: impl Fn(&Pair, usize) -> i32) -> usize {
    for number in 1..=length {
        add(pair, number);
    }
    let registrar = pair.registrar(&[SET_NAMESPACE], options, Access::Write);
    prepare(&registrar);
    let id = add(pair, length + 1);
    let frame = format!("00{id:08x} 02");
    // Workers may ask for a new id at the same time, which would make the count vary.
    registrar.source_schema("t", Part::Value, SchemaId::Id(id)).unwrap();
    pair.take_calls();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Worker::new(&registrar).value("t", &frame).unwrap());
        }
    });
    let calls = pair.take_calls();
    assert_eq!(pair.target.versions("t-value").unwrap().len(), length + 1);
    calls.len()
}

fn assert_few_calls(most: usize, count: impl Fn(usize) -> usize) {
    let [short, long] = [10, 40].map(count);
    assert!(short == long && long <= most, "{short} calls after 10 versions, and {long} after 40");
}

#[test]
fn a_new_version_takes_a_few_calls_however_long_the_history_is() {
    assert_few_calls(20, |length| calls_to_catch_up(&Pair::new(), RewriterOptions::default(), length, add_variant));
}

#[test]
fn a_target_that_normalizes_is_not_asked_about_each_version_again() {
    assert_few_calls(20, |length| {
        let pair = Pair::new();
        call(&pair.target, "PUT", "/config", json!({ "compatibility": "BACKWARD", "normalize": true }));
        calls_to_catch_up(&pair, RewriterOptions::default(), length, add_variant)
    });
}

#[test]
fn an_import_catches_up_in_a_few_calls() {
    assert_few_calls(28, |length| {
        let mut pair = Pair::new();
        pair.target = pair.target.in_context("empty");
        let mut options = RewriterOptions::default();
        options.preserves_ids = true;
        calls_to_catch_up(&pair, options, length, add_variant)
    });
}

#[test]
fn referred_versions_are_not_read_one_by_one() {
    let add = |pair: &Pair, number: usize| {
        pair.add("shared", &variant("x.In", number));
        let mut outer = SchemaText::new(record("M", &[("a", r#""x.In""#)]));
        outer.references.push(Reference { name: "x.In".into(), subject: "shared".into(), version: number as i32 });
        pair.source.register("t-value", &outer).unwrap()
    };
    assert_few_calls(25, |length| calls_to_catch_up(&Pair::new(), RewriterOptions::default(), length, add));
}

#[test]
fn a_registry_that_cannot_give_a_history_at_once_is_read_version_by_version() {
    let pair = Pair::new();
    pair.servers[0].fail_matching("/schemas?", 403);
    pair.servers[1].act_as_karapace();
    calls_to_catch_up(&pair, RewriterOptions::default(), 10, add_variant);
}

#[test]
fn a_source_that_was_filled_again_is_not_taken_for_the_old_one() {
    let pair = Pair::new();
    // This keeps the id of the last version alive, so only the earlier ones tell the two histories apart.
    pair.add("keeper", &variant("M", 8));
    for number in 1..=8 {
        add_variant(&pair, number);
    }
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write);
    prepare(&registrar);

    hard_delete(&pair.source);
    let ids = [101, 102, 103, 104, 105, 106, 107, 8, 109].map(|number| add_variant(&pair, number));
    assert!(rewrite(&pair, &registrar, ids[8]).contains("variant 109"));
    assert_eq!(pair.history("t-value").len(), 16);
}

#[test]
fn a_target_that_was_filled_again_is_not_taken_for_the_old_one() {
    let pair = Pair::new();
    let ids: Vec<_> = (1..=8).map(|number| add_variant(&pair, number)).collect();
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write);
    prepare(&registrar);
    rewrite(&pair, &registrar, ids[0]);

    let last = pair.target.version("t-value", 8).unwrap().unwrap().schema;
    pair.target.register("keeper", &last).unwrap();
    hard_delete(&pair.target);
    for number in 101..=107 {
        pair.target.register("t-value", &SchemaText::new(variant("com.shop.M", number))).unwrap();
    }
    pair.target.register("t-value", &last).unwrap();
    assert!(rewrite(&pair, &registrar, add_variant(&pair, 9)).contains("variant 9"));
    assert!(rewrite(&pair, &registrar, ids[0]).contains(r#""variant 1""#));
}

#[test]
fn a_version_that_was_soft_deleted_meanwhile_is_seen_as_deleted() {
    let pair = Pair::new();
    for number in 1..=8 {
        add_variant(&pair, number);
    }
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write);
    prepare(&registrar);
    call(&pair.source, "DELETE", "/subjects/t-value/versions/3", json!(null));
    call(&pair.target, "DELETE", "/subjects/t-value/versions/5", json!(null));

    rewrite(&pair, &registrar, add_variant(&pair, 9));
    let warning = registrar.warnings("t").into_iter().find(|warning| warning.code() == "deleted-version-live");
    assert!(warning.is_some());
    assert!(pair.history("t-value")[7].contains("variant 5"));
}

#[test]
fn surveys_and_records_never_write_the_same_version_twice() {
    let pair = Pair::new();
    let ids: Vec<_> = (1..=3).map(|number| add_variant(&pair, number)).collect();
    // Registering a deleted version a second time would make it the latest for a moment.
    call(&pair.source, "DELETE", "/subjects/t-value/versions/2", json!(null));
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write);
    let surveys = [(); 2].map(|()| registrar.survey(&["t".to_owned()], &|| {}).unwrap());
    pair.take_calls();
    pair.servers[1].set_latency(Duration::from_millis(5));
    thread::scope(|scope| {
        for mut survey in surveys {
            let registrar = &registrar;
            scope.spawn(move || registrar.register(&mut survey).unwrap());
        }
        scope.spawn(|| rewrite(&pair, &registrar, ids[2]));
    });
    let post = "POST /subjects/t-value/versions";
    assert_eq!(writes(pair.take_calls()), [post, post, "DELETE /subjects/t-value/versions/2", post]);
    assert_eq!(registrar.registrations(), 3);
}
