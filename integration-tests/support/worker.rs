//! A connector's configuration, run by us and by Connect's own converters and transforms.

use std::collections::BTreeMap;

use reschema_pipeline::{Isolated, Job};
use reschema_schema_model::Schema;
use reschema_transform::{Input, Part, Plan, Record};
use serde_json::{Value, json};

use super::ask_java;

pub const JSON_CONVERTER: &str = "org.apache.kafka.connect.json.JsonConverter";
pub const STRING_CONVERTER: &str = "org.apache.kafka.connect.storage.StringConverter";

const TIMESTAMP: i64 = 1_735_603_200_123;

/// A key and a value.
pub type Parts = [Option<Vec<u8>>; 2];

#[derive(Clone, Default)]
pub struct Case {
    pub topic: String,
    pub config: BTreeMap<String, String>,
    /// That of the values, if they are Avro.
    pub schema: Option<String>,
    pub records: Vec<Parts>,
}

/// What has become of one record. A result is null if the record is dropped.
pub struct Comparison {
    pub ours: Result<Value, String>,
    pub theirs: Result<Value, String>,
    /// The configuration and the record, for a failure's message.
    pub context: String,
}

impl Case {
    pub fn new(steps: &[impl AsRef<str>], keys: &[(&str, &str)], records: Vec<Parts>) -> Self {
        let mut config: BTreeMap<_, _> =
            reschema_testkit::chain(&steps.iter().map(AsRef::as_ref).collect::<Vec<_>>()).into_iter().collect();
        config.extend(keys.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        Self { topic: "db-t".into(), config, schema: None, records }
    }

    fn question(&self) -> Value {
        let records: Vec<_> =
            self.records.iter().map(|parts| parts.each_ref().map(|part| part.as_ref().map(hex::encode))).collect();
        // Connect's transforms put defaults in place of nulls unless they are told not to, and ours the other way round.
        let mut config = self.config.clone();
        for alias in self.config["transforms"].split(',') {
            config.insert(format!("transforms.{alias}.replace.null.with.default"), "false".into());
        }
        let mut question = json!({ "ask": "worker", "topic": self.topic, "config": config, "timestamp": TIMESTAMP, "records": records });
        if let Some(schema) = &self.schema {
            question["schema"] = schema.as_str().into();
        }
        question
    }

    fn plan(&self) -> Plan {
        let job = Job::new(self.config.clone(), &Isolated).unwrap_or_else(|error| panic!("{:?}: {error}", self.config));
        let [key, value] = job.rewriter_options().encodings.map(|encoding| encoding.unframed_input());
        let avro = self.schema.as_ref().map(|schema| Input::Avro(Schema::parse(schema).unwrap()));
        job.chain().plan(&self.topic, key, avro.unwrap_or(value))
    }
}

/// The bytes that Connect's converters write for each record of each case.
pub fn written_by_connect(cases: &[Case]) -> Vec<Vec<Parts>> {
    let parts = |answer: &Value| {
        assert!(answer["error"].is_null(), "{answer}");
        ["key", "value"].map(|part| answer[part].as_str().map(|text| hex::decode(text).unwrap()))
    };
    let answers = ask_java(cases.iter().map(Case::question));
    answers.iter().map(|answers| answers.as_array().unwrap().iter().map(parts).collect()).collect()
}

pub fn compare(cases: &[Case]) -> Vec<Comparison> {
    let mut comparisons = Vec::new();
    for (case, answers) in cases.iter().zip(ask_java(cases.iter().map(Case::question))) {
        let mut plan = case.plan();
        for (parts, mut theirs) in case.records.iter().zip(answers.as_array().unwrap().clone()) {
            theirs.sort_all_objects();
            for part in ["key", "value"] {
                if let Some(text) = theirs[part].as_str() {
                    theirs[part] = readable(&hex::decode(text).unwrap()).into();
                }
            }
            comparisons.push(Comparison {
                ours: ours(&mut plan, parts).map_err(|error| error.to_string()),
                theirs: theirs["error"].as_str().map_or(Ok(theirs.clone()), |error| Err(error.to_owned())),
                context: format!(
                    "{} on {:?}",
                    case.config.iter().rev().map(|(key, value)| format!("{key}={value} ")).collect::<String>(),
                    parts.each_ref().map(|part| part.as_deref().map(readable))
                ),
            });
        }
    }
    comparisons
}

/// Fails unless the results are equal, or both are errors, or the difference is deliberate. At least `least` must be
/// equal results.
#[track_caller]
pub fn assert_agreement(comparisons: &[Comparison], least: usize, is_deliberate: impl Fn(&Comparison) -> bool) {
    let mut equal = 0;
    let mut wrong = Vec::new();
    for comparison @ Comparison { ours, theirs, context } in comparisons {
        match (ours, theirs) {
            (Ok(ours), Ok(theirs)) if ours == theirs => equal += 1,
            (Err(_), Err(_)) => {}
            _ if is_deliberate(comparison) => {}
            _ => {
                let [ours, theirs] =
                    [ours, theirs].map(|outcome| outcome.as_ref().map_or_else(String::clone, Value::to_string));
                let same = ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
                let [ours, theirs] =
                    [ours, theirs].map(|text| text.chars().skip(same.saturating_sub(60)).take(200).collect::<String>());
                wrong.push(format!("{context:.400}\n  ours   {ours}\n  theirs {theirs}"));
            }
        }
    }

    let shown = wrong[..wrong.len().min(12)].join("\n");
    assert!(wrong.is_empty() && equal >= least, "{equal} agree, {} do not:\n{shown}", wrong.len());
}

/// In the form of `Worker.java`.
fn ours(plan: &mut Plan, [key, value]: &Parts) -> Result<Value, reschema_transform::Error> {
    let record = Record::new(key.as_deref(), value.as_deref()).with_position(2, 7).with_timestamp(Some(TIMESTAMP));
    let Some(rewritten) = plan.apply(record)? else { return Ok(Value::Null) };
    let mut headers = Vec::new();
    for (index, name) in rewritten.added_headers().iter().enumerate() {
        let mut out = Vec::new();
        headers.push(json!([name, rewritten.write_header(index, &mut out)?.then(|| readable(&out))]));
    }
    let mut shown =
        json!({ "topic": rewritten.outcome().topic(), "headers": headers, "timestamp": rewritten.timestamp() });
    for part in Part::BOTH {
        let mut out = Vec::new();
        shown[part.to_string()] = json!(rewritten.write(part, &mut out)?.then(|| readable(&out)));
    }
    shown.sort_all_objects();
    Ok(shown)
}

/// Different bytes stay different.
fn readable(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| format!("\0{}", hex::encode(bytes)))
}
