//! The plan as JSON. `docs/plan.md` describes it; keys may be added, and none is ever changed.

use reschema_pipeline::plan::{JobPlan, Sample, Scan, TopicPlan, Version};
use reschema_schema_model::graph::Json;
use reschema_transform::internal::{Change, ValueChange};
use serde_json::{Value, json};

use super::{action, findings, mapping, proxy};
use crate::findings::FindingCounts;
use crate::terminal::as_value;

pub(super) fn report(plan: &JobPlan) -> String {
    let findings = findings(plan);
    let FindingCounts { errors, warnings } = findings.counts();
    let topics: Vec<_> = plan.topics.iter().map(topic).collect();
    let report = json!({
        "errors": errors,
        "warnings": warnings,
        "findings": findings.json(),
        "topics": topics,
        "proxy": proxy::advice_json(plan.proxy.as_ref()),
    });
    format!("{report:#}")
}

fn topic(topic: &TopicPlan) -> Value {
    let targets = topic.targets.iter().map(|target| json!({ "topic": target.name, "create": target.is_new }));
    json!({
        "topic": topic.name,
        "paused": topic.is_paused,
        "targets": targets.collect::<Vec<_>>(),
        "versions": topic.versions.iter().map(|planned| version(topic, planned)).collect::<Vec<_>>(),
        "scan": topic.scan.as_ref().map(scan),
        "samples": topic.samples.iter().map(sample).collect::<Vec<_>>(),
    })
}

fn version(topic: &TopicPlan, version: &Version) -> Value {
    let rewritten = &version.rewritten;
    let change = |change: &Change| json!({ "from": change.from, "to": change.to });
    let changes = rewritten.outcome.changes(rewritten.part);
    let fields = changes.iter().flat_map(|changes| &changes.fields).filter(|field| field.from != field.to);
    json!({
        "part": rewritten.part.to_string(),
        "source_subject": rewritten.version.as_ref().map(|version| &version.subject),
        "source_version": rewritten.version.as_ref().map(|version| version.number),
        "source_id": rewritten.source_id,
        "deleted": rewritten.is_deleted,
        "subject": rewritten.subject,
        "level": version.level.to_string(),
        "action": action(topic, version),
        "changed": rewritten.is_changed(),
        "types": changes.iter().flat_map(|changes| &changes.types).map(change).collect::<Vec<_>>(),
        "fields": fields.map(change).collect::<Vec<_>>(),
        "values": changes.iter().flat_map(|changes| &changes.values).map(value_change).collect::<Vec<_>>(),
        "inlined": rewritten.inlined_references().iter().map(|reference| &reference.name).collect::<Vec<_>>(),
        "mapping": mapping::json(version),
        "schema": rewritten.text.text,
    })
}

fn value_change(ValueChange { field, types, is_masked }: &ValueChange) -> Value {
    let [old, new] = [0, 1].map(|side| types.as_ref().map(|types| &types[side]));
    json!({ "field": field, "from_type": old, "to_type": new, "masked": is_masked })
}

fn scan(scan: &Scan) -> Value {
    let ids = scan.ids.iter().map(|((part, id), records)| {
        let is_missing = scan.missing.contains(id);
        json!({ "part": part.to_string(), "id": id.to_string(), "records": records, "missing": is_missing })
    });
    let reasons = scan.reasons.iter().map(|(reason, records)| json!({ "reason": reason, "records": records }));
    json!({
        "records": scan.records,
        "tombstones": scan.tombstones,
        "unframed": scan.unframed,
        "bad": scan.bad,
        "ids": ids.collect::<Vec<_>>(),
        "reasons": reasons.collect::<Vec<_>>(),
    })
}

fn sample(sample: &Sample) -> Value {
    let record = |[key, value]: &[Json; 2]| json!({ "key": as_value(key), "value": as_value(value) });
    json!({
        "partition": sample.partition,
        "offset": sample.offset,
        "before": record(&sample.before),
        "after": sample.after.as_ref().ok().and_then(|after| after.as_ref().map(record)),
        "error": sample.after.as_ref().err(),
    })
}
