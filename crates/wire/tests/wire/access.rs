//! What a registrar does when it may not write.

use reschema_testkit::{bytes, record};
use reschema_transform::{Part, Record};
use reschema_wire::internal::Access;
use reschema_wire::{Error, RewriterOptions, SubjectStrategy};

use crate::support::{Pair, SET_NAMESPACE, Worker, prepare, schema_of};

fn is_registered(worker: &mut Worker<'_>, frame: &str) -> bool {
    let value = bytes(frame);
    worker.rewrite("t", Record::new(None, Some(&value)), |output| output.is_registered(Part::Value)).unwrap()
}

/// Checks that a dry run and then a real one refuse each frame with the given code, or pass it if that is empty.
fn assert_both_runs(pair: &Pair, steps: &[&str], options: &RewriterOptions, frames: &[(&str, &str)]) {
    for access in [Access::DryRun, Access::Write] {
        assert_eq!(pair.target.subjects().unwrap(), ["other"]);
        let registrar = pair.registrar(steps, options.clone(), access);
        prepare(&registrar);
        let mut worker = Worker::new(&registrar);
        for (frame, expected) in frames {
            let code = match worker.value("t", frame) {
                Ok(_) => String::new(),
                Err(Error::Schema(problems)) => problems[0].finding.code().to_owned(),
                Err(error) => panic!("{error}"),
            };
            assert_eq!(code, *expected, "{access:?}, {frame}");
        }
    }
}

#[test]
fn a_dry_run_refuses_a_non_record_under_a_record_name_strategy() {
    let pair = Pair::new();
    pair.add("M", &schema_of("int"));
    let mut options = RewriterOptions::default();
    options.strategies[Part::Value] = SubjectStrategy::RecordName;
    assert_both_runs(&pair, &["ExtractField$Value field=n"], &options, &[("0000000001 02", "not-a-record")]);
}

#[test]
fn a_dry_run_refuses_a_mask_that_misses_an_unlisted_schema() {
    let pair = Pair::new();
    pair.add("elsewhere", &schema_of("int"));
    let frames = [("0000000001 02", "mask-matches-nothing")];
    assert_both_runs(&pair, &["MaskField$Value fields=email"], &RewriterOptions::default(), &frames);
}

#[test]
fn a_dry_run_refuses_an_illegal_topic_name() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    let frames = [("0000000001 02", "illegal-topic")];
    assert_both_runs(&pair, &["RegexRouter regex=t replacement=a/b"], &RewriterOptions::default(), &frames);
}

#[test]
fn a_dry_run_checks_an_unlisted_schema_against_those_that_came_before() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    pair.add("a", &schema_of("string"));
    pair.add("b", &schema_of("double"));
    pair.add("c", &schema_of("long"));
    // The last can read the subject's own version, but not the one before it.
    let frames = [
        ("0000000002 00", "incompatible-history"),
        ("0000000003 0000000000000000", ""),
        ("0000000004 02", "incompatible-history"),
        ("0000000001 02", ""),
    ];
    assert_both_runs(&pair, &[SET_NAMESPACE], &RewriterOptions::default(), &frames);
}

#[test]
fn a_dry_run_surveys_once() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    pair.add("elsewhere", &schema_of("string"));
    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::DryRun);
    prepare(&registrar);
    let mut worker = Worker::new(&registrar);
    worker.value("t", "0000000002 00").unwrap_err();
    pair.take_calls();
    assert!(!is_registered(&mut worker, "0000000001 02"));
    assert_eq!(worker.value("t", "0000000001 02").unwrap().len(), 6);
    worker.value("t", "0000000002 00").unwrap_err();
    assert_eq!((pair.take_calls(), registrar.registrations()), (Vec::new(), 0));
}

#[test]
fn a_lookup_uses_the_ids_of_a_topic_that_is_refused_now() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    prepare(&pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Write));
    pair.source.set_level("t-value", reschema_schema_model::Level::None).unwrap();
    pair.add("t-value", &record("M", &[("n", r#""string""#)]));

    let registrar = pair.registrar(&[SET_NAMESPACE], RewriterOptions::default(), Access::Lookup);
    assert!(registrar.survey(&["t".to_owned()], &|| {}).unwrap().topics[0].is_refused());
    let mut worker = Worker::new(&registrar);
    assert_eq!(worker.value("t", "0000000001 02").unwrap(), bytes("0000000002 02"));
    assert!(is_registered(&mut worker, "0000000001 02") && !is_registered(&mut worker, "0000000002 00"));
    assert_eq!(pair.history("t-value").len(), 1);
}
