//! The codec, and the needs that it raises.

use std::collections::HashSet;
use std::time::Duration;

use reschema_testkit::{bytes, chain, record};
use reschema_transform::{Chain, Header, Part, Record};
use reschema_wire::internal::{Access, CodecError, MAX_UNKNOWN_IDS, Registrar, Registries, RegistryNeed};
use reschema_wire::{Encoding, Error, Registry, RewriterOptions, SchemaId};

use crate::support::{Pair, SET_NAMESPACE, Worker, schema_of};

const ROUTE_BY_FIELD: &str = "ExtractNewRecordState route.by.field=to";

fn need(worker: &mut Worker<'_>, record: Record<'_>) -> Option<RegistryNeed> {
    worker.codec.rewrite("t", record, &mut worker.buffer).err()?.into_error().err()
}

fn json_job(steps: &[&str]) -> Registrar {
    let mut options = RewriterOptions::default();
    options.encodings[Part::Value] = Encoding::Json;
    Registrar::new(Chain::from_config(chain(steps)).unwrap(), None, options, Access::Write)
}

/// A change event that is routed to `name`.
fn event(name: &str) -> String {
    format!(r#"{{"before":null,"after":{{"to":"{name}"}},"op":"c","source":{{}}}}"#)
}

/// The target topic of such an event, and the id of its route.
fn route(worker: &mut Worker<'_>, name: &str) -> Result<(String, u64), Error> {
    let document = event(name);
    let record = Record::new(None, Some(document.as_bytes()));
    worker.rewrite("t", record, |output| (output.topic().to_owned(), output.route_id()))
}

fn impatient_pair() -> Pair {
    let mut pair = Pair::new();
    pair.source = Registry::builder(&pair.servers[0].url()).max_lag(Duration::ZERO).build().unwrap();
    pair
}

#[test]
fn the_parts_can_be_handed_between_threads() {
    fn is_send<T: Send>() {}
    fn is_shared<T: Send + Sync>() {}
    is_send::<(reschema_wire::internal::Codec, reschema_wire::internal::OutputBuffer, CodecError)>();
    is_shared::<(Registrar, Registries, RegistryNeed, reschema_wire::internal::Resolution)>();
}

#[test]
fn two_codecs_raise_equal_needs_and_only_the_first_resolution_makes_calls() {
    let pair = Pair::new();
    pair.add("t-key", r#""int""#);
    pair.add("t-value", &schema_of("int"));
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write);
    let [mut first, mut second] = [(); 2].map(|()| Worker::new(&registrar));
    let [key, value] = ["0000000001 02", "0000000002 04"].map(bytes);
    let record = Record::new(Some(&key), Some(&value));
    pair.take_calls();
    let mut seen = HashSet::new();
    while let Some(raised) = need(&mut first, record) {
        assert_eq!(need(&mut second, record).as_ref(), Some(&raised));
        assert!(pair.take_calls().is_empty(), "a codec has made a call");
        first.codec.learn(registrar.resolve(&raised).unwrap());
        pair.take_calls();
        second.codec.learn(registrar.resolve(&raised).unwrap());
        assert!(seen.insert(raised), "a need came twice");
    }
    assert!(need(&mut second, record).is_none() && pair.take_calls().is_empty());
}

#[test]
fn a_need_does_not_depend_on_the_records_before_it() {
    let registrar = json_job(&[ROUTE_BY_FIELD]);
    let [mut first, mut second] = [(); 2].map(|()| Worker::new(&registrar));
    route(&mut first, "a").unwrap();
    let document = event("b");
    let record = Record::new(None, Some(document.as_bytes()));
    assert_eq!(need(&mut first, record).unwrap(), need(&mut second, record).unwrap());
}

#[test]
fn records_of_known_kinds_allocate_nothing() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    pair.add("t-value", &schema_of("long"));
    let steps = [SET_NAMESPACE, "InsertHeader header=origin value.literal=shop", "DropHeaders headers=trace"];
    let registrar = pair.registrar(&steps, RewriterOptions::default(), Access::Write);
    let mut worker = Worker::new(&registrar);
    let mut rewriter = pair.rewriter(&steps, RewriterOptions::default());
    let values = ["0000000001 02", "0000000002 04"].map(bytes);
    let headers: [Header; 2] = [("trace", None), ("kept", None)];
    let mut pass = || {
        for value in [Some(&values[0][..]), None, Some(&values[1])] {
            let record = Record::new(Some(b"key"), value).with_headers(&headers);
            let has_headers = |output: &reschema_wire::Output<'_>| {
                output.headers().eq([("kept", None), ("origin", Some(&b"shop"[..]))])
            };
            assert!(worker.rewrite("t", record, has_headers).unwrap());
            assert!(has_headers(&rewriter.rewrite("t", record).unwrap().unwrap()));
        }
    };
    pass();
    assert_eq!(allocation_counter::measure(pass).count_total, 0);
}

#[test]
fn an_unknown_id_is_a_bad_record_until_it_is_forgotten() {
    let pair = impatient_pair();
    let registrar = pair.registrar(&[], RewriterOptions::default(), Access::Write);
    let mut worker = Worker::new(&registrar);
    let value = bytes("0000000001 02");
    let record = Record::new(None, Some(&value));
    assert_eq!(worker.codec.unknown_id("t", &record), None);
    for _ in 0..2 {
        let error = worker.value("t", "0000000001 02").unwrap_err();
        assert!(error.to_string().starts_with("the value names schema 1, which"), "{error}");
    }
    assert_eq!((worker.needs, worker.codec.unknown_id("t", &record)), (1, Some(SchemaId::Id(1))));

    pair.add("t-value", &schema_of("int"));
    registrar.survey(&["t".to_owned()], &|| {}).unwrap();
    worker.codec.forget_unknown_ids();
    assert_eq!(worker.value("t", "0000000001 02").unwrap(), bytes("0000000002 02"));
}

#[test]
fn binary_keys_cost_a_bounded_number_of_lookups_for_all_workers_together() {
    let pair = impatient_pair();
    let registrar = pair.registrar(&[], RewriterOptions::default(), Access::Write);
    for mut worker in [(); 2].map(|()| Worker::new(&registrar)) {
        for number in 1..300_u64 {
            let key = (number << 24).to_be_bytes();
            worker.rewrite("t", Record::new(Some(&key), None), |_| ()).unwrap();
            worker.codec.forget_unknown_ids();
        }
    }
    assert_eq!(pair.take_calls().iter().filter(|call| call.contains("/schemas/ids/")).count(), MAX_UNKNOWN_IDS);
    assert_eq!(registrar.warnings("t").len(), 2);
}

#[test]
fn countless_illegal_names_raise_no_need_and_spare_the_legal_ones() {
    let registrar = json_job(&[ROUTE_BY_FIELD]);
    let mut worker = Worker::new(&registrar);
    let (_, first_id) = route(&mut worker, "first").unwrap();
    let held = allocation_counter::measure(|| {
        for number in 0..12_000 {
            let error = route(&mut worker, &format!("no good {number}")).unwrap_err();
            assert_eq!(error.to_string(), "the value is routed to a name that is not a legal topic name");
        }
    });
    assert!(held.bytes_max < 2 << 20, "{held:?}");
    assert_eq!(route(&mut worker, "first").unwrap().0, "first");
    assert_eq!(worker.needs, 1);
    let (topic, second_id) = route(&mut worker, "second").unwrap();
    assert!(topic == "second" && second_id != first_id);
}

#[test]
fn records_get_through_while_full_caches_are_cleared() {
    let registrar = json_job(&[]);
    let mut worker = Worker::new(&registrar);
    let record = Record::new(Some(&[0, 0, 0, 0, 1]), Some(b"{}"));
    let mut ids = HashSet::new();
    for number in 0..21_000 {
        assert!(ids.insert(worker.rewrite(&format!("t{number}"), record, |output| output.route_id()).unwrap()));
    }
}

#[test]
fn a_job_without_registries_surveys_only_routes() {
    let registrar = json_job(&["RegexRouter regex=(.*) replacement=new-$1"]);
    let mut survey = registrar.survey(&["t".to_owned()], &|| {}).unwrap();
    registrar.register(&mut survey).unwrap();
    assert!(survey.topics[0].targets.iter().eq(["new-t"]) && survey.versions_by_topic().is_empty());
    assert_eq!(registrar.encoding("t", Part::Key).unwrap(), Encoding::Bytes);
}

#[test]
fn datums_have_no_framing_and_fit_their_schemas() {
    let pair = Pair::new();
    pair.add("t-value", &record("M", &[("a", r#""int""#), ("n", r#""bytes""#)]));
    let registrar = pair.registrar(&["ExtractField$Value field=n"], RewriterOptions::default(), Access::DryRun);
    let mut worker = Worker::new(&registrar);
    let value = bytes("0000000001 02 04ffee");
    let record = Record::new(Some(b"k"), Some(&value));
    let after = worker.rewrite("t", record, |output| output.datum(Part::Value)).unwrap().unwrap();
    assert_eq!((after.bytes, after.schema.unwrap().to_string()), (bytes("04ffee"), r#""bytes""#.to_owned()));
    let [key, value] = worker.codec.datums("t", record).unwrap().map(Option::unwrap);
    assert!(key.bytes == b"k" && key.schema.is_none());
    assert!(value.bytes == bytes("02 04ffee") && value.schema.is_some());
}
