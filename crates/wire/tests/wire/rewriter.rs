//! Framing, the client and registration, against the sandbox's registry.

use reschema_sandbox::RegistryServer;
use reschema_schema_model::Level;
use reschema_testkit::{bytes, record};
use reschema_transform::{Header, Part, Record};
use reschema_wire::{
    Error, Reference, Registry, RegistryError, Rewriter, RewriterOptions, SchemaId, SchemaText, SubjectStrategy,
};

use crate::support::{Pair, SET_NAMESPACE, schema_of};

fn value(rewriter: &mut Rewriter, topic: &str, frame: &str) -> Result<Vec<u8>, Error> {
    Ok(rewriter.rewrite(topic, Record::new(None, Some(&bytes(frame))))?.unwrap().value().unwrap().to_vec())
}

fn guid(registry: &Registry, subject: &str) -> Vec<u8> {
    let mut framed = Vec::new();
    SchemaId::Guid(registry.version(subject, 1).unwrap().unwrap().guid.unwrap()).write(&mut framed);
    framed
}

#[test]
fn history_is_registered_in_source_order_whatever_order_records_come_in() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    pair.add("t-value", &schema_of("long"));
    let mut rewriter = pair.rewriter(&[SET_NAMESPACE], RewriterOptions::default());
    for (before, after) in
        [("0000000002 04", "0000000003 04"), ("0000000001 02", "0000000002 02"), ("0000000002 04", "0000000003 04")]
    {
        assert_eq!(value(&mut rewriter, "t", before).unwrap(), bytes(after));
    }
    pair.add("t-value", &schema_of("float"));
    pair.add("t-value", &schema_of("double"));
    assert_eq!(value(&mut rewriter, "t", "0000000004 0000000000000000").unwrap()[..5], bytes("0000000005"));
    let history = pair.history("t-value");
    assert!(
        history.len() == 4
            && history.iter().zip(["int", "long", "float", "double"]).all(|(text, ty)| text.contains(ty)),
        "{history:?}"
    );

    pair.take_calls();
    value(&mut rewriter, "t", "0000000001 02").unwrap();
    assert!(pair.take_calls().is_empty());
}

#[test]
fn a_tombstone_stays_null_and_its_key_is_translated() {
    let pair = Pair::new();
    pair.add("t-key", &record("K", &[("id", r#""int""#)]));
    let mut rewriter = pair.rewriter(&["Flatten$Value", SET_NAMESPACE], RewriterOptions::default());
    let key = bytes("0000000001 54");
    let output = rewriter.rewrite("t", Record::new(Some(&key), None)).unwrap().unwrap();
    assert_eq!((output.key(), output.value()), (Some(&bytes("0000000002 54")[..]), None));
    assert!(value(&mut rewriter, "t", "").unwrap_err().to_string().contains("it is empty"));
}

#[test]
fn an_id_keeps_its_form() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    let mut rewriter = pair.rewriter(&[SET_NAMESPACE], RewriterOptions::default());
    let old = guid(&pair.source, "t-value");
    let prefixed =
        value(&mut rewriter, "t", &format!("{} 54", old.iter().map(|byte| format!("{byte:02x}")).collect::<String>()))
            .unwrap();
    let new = guid(&pair.target, "t-value");
    assert_eq!(prefixed, [&new[..], &[0x54]].concat());
    for (old, new) in [(old, new), (bytes("0000000001"), bytes("0000000002"))] {
        let headers: [Header; 3] =
            [("__value_schema_id", Some(b"stale")), ("a", None), ("__value_schema_id", Some(&old))];
        let output = rewriter.rewrite("t", Record::new(None, Some(&[0x54])).with_headers(&headers)).unwrap().unwrap();
        assert_eq!(output.value(), Some(&[0x54][..]));
        assert_eq!(output.headers().collect::<Vec<_>>(), [("a", None), ("__value_schema_id", Some(&new[..]))]);
    }
    let frame = bytes("0000000001 54");
    let mut with = |header| {
        rewriter.rewrite("t", Record::new(None, Some(&frame)).with_headers(&[("__value_schema_id", header)])).is_ok()
    };
    assert!(with(None) && !with(Some(&[0, 0])));
}

#[test]
fn plain_bytes_travel_without_a_length() {
    let pair = Pair::new();
    pair.add("raw-value", r#""bytes""#);
    pair.add("blob-value", &schema_of("bytes"));
    for (steps, topic, before, after) in [
        (&[][..], "raw", "0000000001", "0000000002"),
        (&[], "raw", "0000000001 ffee", "0000000002 ffee"),
        (&["ExtractField$Value field=n"], "blob", "0000000002 04 ffee", "0000000002 ffee"),
    ] {
        assert_eq!(value(&mut pair.rewriter(steps, RewriterOptions::default()), topic, before).unwrap(), bytes(after));
    }
}

#[test]
fn subjects_follow_the_strategy() {
    for (strategy, from, to) in
        [(SubjectStrategy::RecordName, "M", "com.shop.M"), (SubjectStrategy::TopicRecordName, "t-M", "t-com.shop.M")]
    {
        let pair = Pair::new();
        pair.add(from, &schema_of("int"));
        pair.add(from, &schema_of("long"));
        let mut options = RewriterOptions::default();
        options.strategies[Part::Value] = strategy;
        value(&mut pair.rewriter(&[SET_NAMESPACE], options), "t", "0000000002 04").unwrap();
        assert_eq!(pair.history(to).len(), 2);
    }
}

#[test]
fn references_are_inlined_if_the_schema_changes_and_remapped_if_not() {
    let pair = Pair::new();
    pair.add("shared", &record("x.In", &[("n", r#""int""#)]));
    pair.target.register("shared", &SchemaText::new(record("x.In", &[]))).unwrap();
    pair.target.set_level("shared", Level::None).unwrap();
    let mut outer = SchemaText::new(format!(" {} ", record("Out", &[("a", r#""x.In""#)])));
    outer.references.push(Reference { name: "x.In".into(), subject: "shared".into(), version: 1 });
    for (topic, steps) in [("flat", &["Flatten$Value"][..]), ("copy", &[])] {
        pair.source.register(&format!("{topic}-value"), &outer).unwrap();
        value(&mut pair.rewriter(steps, RewriterOptions::default()), topic, "0000000002 04").unwrap();
    }
    assert_eq!(pair.history("flat-value"), [record("Out", &[("a_n", r#""int""#)])]);
    outer.references[0].version = 2;
    assert_eq!(pair.target.version("copy-value", 1).unwrap().unwrap().schema, outer);
}

#[test]
fn a_new_subject_takes_the_sources_level_and_an_old_one_keeps_its_own() {
    let pair = Pair::new();
    for subject in ["new-value", "old-value"] {
        pair.source.set_level(subject, Level::None).unwrap();
        pair.add(subject, &schema_of("int"));
        pair.add(subject, &schema_of("string"));
    }
    pair.target.set_level("old-value", Level::Full).unwrap();
    let mut rewriter = pair.rewriter(&[SET_NAMESPACE], RewriterOptions::default());
    value(&mut rewriter, "new", "0000000001 02").unwrap();
    assert_eq!((pair.target.level("new-value").unwrap(), pair.history("new-value").len()), (Some(Level::None), 2));
    // The history is checked as a whole, so not even its first version is written.
    let error = value(&mut rewriter, "old", "0000000001 02").unwrap_err().to_string();
    assert!(error.starts_with("subject old-value, version 2:") && error.contains("at `n`"), "{error}");
    assert_eq!((pair.target.level("old-value").unwrap(), pair.history("old-value").len()), (Some(Level::Full), 0));
}

#[test]
fn a_changed_schema_never_goes_under_its_source_subject() {
    let mut pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    pair.target = Registry::builder(&pair.servers[0].url().replace("127.0.0.1", "localhost")).build().unwrap();
    assert!(
        value(&mut pair.rewriter(&[SET_NAMESPACE], RewriterOptions::default()), "t", "0000000001 02")
            .unwrap_err()
            .to_string()
            .contains("[loop]")
    );
    assert_eq!(pair.history("t-value").len(), 1);
}

#[test]
fn an_outage_is_retried_is_not_cached_and_is_no_fault_of_the_record() {
    let pair = Pair::new();
    pair.add("t-value", &schema_of("int"));
    let mut rewriter = pair.rewriter(&[SET_NAMESPACE], RewriterOptions::default());
    for statuses in [&[503; 4][..], &[404]] {
        pair.servers[0].fail_next(statuses.iter().copied());
        assert!(matches!(value(&mut rewriter, "t", "0000000001 02"), Err(Error::Registry(_))));
    }
    pair.servers[0].fail_next([429, 500, 502]);
    value(&mut rewriter, "t", "0000000001 02").unwrap();
    assert!(matches!(value(&mut rewriter, "t", "0000000009 02"), Err(Error::Record { .. })));
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let server = RegistryServer::start().unwrap();
    let in_url = Registry::builder(&server.url().replace("//", "//me:s3cr%40t@")).build().unwrap();
    server.require_authorization("Basic bWU6czNjckB0");
    in_url.subjects().unwrap();
    Registry::builder(&server.url()).basic_auth("me", "s3cr@t").build().unwrap().subjects().unwrap();
    server.require_authorization("Bearer token");
    Registry::builder(&server.url()).bearer_token("token").build().unwrap().subjects().unwrap();
    let error = in_url.subjects().unwrap_err();
    assert!(
        matches!(error, RegistryError::Refused { status: 401, .. })
            && !format!("{error} {error:?} {in_url:?}").contains("s3cr")
    );
}

#[test]
fn a_subject_is_one_path_segment() {
    let pair = Pair::new();
    let subject = "a/b c+d?e#f%é";
    pair.add(subject, r#""int""#);
    assert_eq!(pair.source.subjects().unwrap(), [subject]);
}
