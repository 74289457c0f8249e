//! Rules, and above all those that encrypt. The sandbox's registry keeps them as Confluent's commercial editions do.

use reschema_wire::{SchemaId, SchemaText};
use serde_json::json;

use crate::support::{Pair, avro, frame, one};

fn with_rule(kind: &str, rule_type: &str) -> SchemaText {
    let mut schema = SchemaText::new(one("A", "string"));
    let rule = json!({ "name": "r", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": rule_type, "tags": ["PII"] });
    schema.rule_set = Some(json!({ kind: [rule] }).to_string());
    schema
}

/// The subject has a plain version, and then the same schema with this rule.
fn pair(subject: &str, second: &SchemaText) -> Pair {
    let pair = Pair::new([&[(subject, 1, &one("A", "string"))], &[("other", 10, r#""int""#)]]);
    pair.servers[0].keep_rule_sets();
    assert_eq!(pair.source.register(subject, second).unwrap(), 2);
    pair
}

#[test]
fn a_version_that_only_adds_a_rule_stays_a_version_of_its_own() {
    let encrypted = with_rule("domainRules", "ENCRYPT");
    let pair = pair("ciphered-value", &encrypted);
    pair.servers[1].keep_rule_sets();
    let (stage, job) = pair.job("ciphered", &[1, 2].map(|id| avro("ciphered", &frame(id), &[2, b'x'])));
    for command in ["plan", "migrate --apply", "run --until-end"] {
        stage.run(&format!("{command} {job}")).expect(1, &["data encryption keys", "findings.allow=encryption-breaks"]);
    }
    assert_eq!(pair.writes(), [""; 0]);

    let allowed = format!("{job} --set findings.allow=encryption-breaks");
    stage.run(&format!("run {allowed} --until-end")).expect(0, &["encryption-breaks"]);
    assert_eq!(
        stage.read("out.ciphered").into_iter().map(|record| record.value.unwrap()[4]).collect::<Vec<_>>(),
        [11, 12]
    );
    assert_eq!(pair.target.schema(SchemaId::Id(12)).unwrap().unwrap().rule_set, encrypted.rule_set);
    stage.run(&format!("verify {allowed}")).expect(0, &["2 records matched"]);
    stage.run(&format!("verify {job}")).expect(1, &["not a true copy"]);
}

#[test]
fn another_subject_of_the_same_registry_lacks_the_data_keys_too() {
    let pair = pair("A", &with_rule("domainRules", "ENCRYPT"));
    let migrate =
        format!("migrate --registry {} --set value.subject.name.strategy=RecordNameStrategy", pair.source.url());
    pair.folder.run(&migrate).expect(0, &[]);
    pair.folder
        .run(&format!("{migrate} --namespace n"))
        .expect(1, &["data encryption keys belong to A, and not to n.A"]);
}

#[test]
fn a_target_that_drops_an_encryption_rule_gets_no_record_however_often_the_job_runs() {
    let pair = pair("dropped-value", &with_rule("domainRules", "ENCRYPT"));
    let (stage, job) = pair.job("dropped", &[avro("dropped", &frame(2), &[2, b'x'])]);
    let job = format!("{job} --set findings.allow=encryption-breaks");
    for command in ["run --until-end", "run --until-end", "plan"] {
        stage.run(&format!("{command} {job}")).expect(1, &["ciphertext", "findings.allow=encryption-differs"]);
    }
    assert_eq!(stage.end("out.dropped"), 0);
    stage.run(&format!("run {job},encryption-differs --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(1, &["not a true copy"]);
}

#[test]
fn other_rules_that_are_dropped_or_inherited_are_named() {
    let pair = pair("checked-value", &with_rule("domainRules", "CEL_FIELD"));
    let dropped = pair.migrate("--apply").expect(0, &["target-dropped", "no longer validate or change values"]);
    assert!(!dropped.out.contains("records are not affected"));

    pair.servers[1].keep_rule_sets();
    pair.target.register("cel.checked-value", &with_rule("migrationRules", "JSONATA")).unwrap();
    pair.migrate("--to cel.${topic} --namespace n --apply").expect(0, &["target-added-rules"]);
    pair.target.register("enc.checked-value", &with_rule("domainRules", "ENCRYPT")).unwrap();
    pair.migrate("--to enc.${topic} --namespace n").expect(1, &["would inherit the encryption rule"]);
}

#[test]
fn an_encrypted_payload_is_copied_and_never_taken_for_a_datum() {
    let pair = pair("sealed-value", &with_rule("encodingRules", "ENCRYPT_PAYLOAD"));
    pair.servers[1].keep_rule_sets();
    let (stage, job) = pair.job("sealed", &[avro("sealed", &frame(2), &[0xff; 30])]);
    stage.run(&format!("run {job} --until-end")).expect(1, &["encryption-breaks"]);
    let job = format!("{job} --set findings.allow=encryption-breaks");
    stage.run(&format!("plan {job} --flatten")).expect(1, &["ENCRYPT_PAYLOAD"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.sealed")[0].value, Some([&frame(12)[..], &[0xff; 30]].concat()));
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}
