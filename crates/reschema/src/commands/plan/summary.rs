//! The first line of a plan. Many users read nothing else, so it must agree with every finding below it.

use std::collections::BTreeSet;

use reschema_pipeline::plan::{JobPlan, TopicPlan};
use reschema_transform::Finding;

use super::action;
use crate::terminal::count;

/// The errors that are reported for a topic, but for which `run` refuses the whole job and not only that topic.
const REFUSE_THE_JOB: [&str; 4] = ["loop", "other-target", "target-lost", "foreign-positions"];

pub(super) fn summary(plan: &JobPlan) -> String {
    let refuses_job = plan.findings.iter().any(Finding::is_error)
        || plan.topics.iter().flat_map(errors).any(|error| REFUSE_THE_JOB.contains(&error.code()));
    if refuses_job {
        return "No topic can be rewritten: `run` would refuse the job because of the errors below.".to_owned();
    }
    let all = count(plan.topics.len(), "topic");
    // A topic that `run` would start can still have errors, such as a bad record that `--scan` has found.
    let sound = plan.topics.iter().filter(|topic| !topic.is_paused && errors(topic).next().is_none()).count();
    let mut sentences = vec![match sound {
        _ if sound == plan.topics.len() => format!("{all} can be rewritten."),
        0 => "No topic can be rewritten in full because of the errors below.".to_owned(),
        _ => format!("{sound} of {all} can be rewritten; the errors below affect the rest."),
    }];
    let scans = || plan.topics.iter().filter_map(|topic| topic.scan.as_ref());
    if let bad @ 1.. = scans().map(|scan| scan.bad).sum::<u64>() {
        let read = count(scans().map(|scan| scan.records).sum::<u64>(), "record");
        sentences.push(format!("{bad} of the {read} read cannot be rewritten."));
    }
    if plan.topics.iter().any(|topic| !topic.is_paused) {
        sentences.push(what_run_creates(plan));
    }
    sentences.join(" ")
}

fn errors(topic: &TopicPlan) -> impl Iterator<Item = &Finding> {
    topic.problems.iter().map(|problem| &problem.finding).filter(|finding| finding.is_error())
}

fn what_run_creates(plan: &JobPlan) -> String {
    let mut topics = BTreeSet::new();
    let mut subjects = BTreeSet::new();
    let mut schemas = 0_usize;
    for topic in plan.topics.iter().filter(|topic| !topic.is_paused) {
        topics.extend(topic.targets.iter().filter(|target| target.is_new).map(|target| &target.name));
        for version in topic.versions.iter().filter(|version| action(topic, version) == "register") {
            subjects.insert(&version.rewritten.subject);
            schemas += 1;
        }
    }
    format!(
        "`run` would create {} and register {} under {}.",
        count(topics.len(), "topic"),
        count(schemas, "schema"),
        count(subjects.len(), "subject")
    )
}

#[cfg(test)]
mod tests {
    use reschema_pipeline::plan::Scan;
    use reschema_wire::Problem;

    use super::*;

    fn topic(error: Option<&'static str>) -> TopicPlan {
        TopicPlan {
            name: "orders".to_owned(),
            is_paused: error.is_some(),
            targets: Vec::new(),
            versions: Vec::new(),
            problems: Vec::from_iter(error.map(|code| Problem::new("orders", None, Finding::error(code, "m", "r")))),
            scan: None,
            samples: Vec::new(),
        }
    }

    fn summary_of(topics: Vec<TopicPlan>, findings: Vec<Finding>) -> String {
        summary(&JobPlan { topics, findings, assumptions: Vec::new(), proxy: None })
    }

    #[test]
    fn a_topic_with_an_error_is_not_counted_as_one_that_can_be_rewritten() {
        assert!(summary_of(vec![topic(None)], vec![]).starts_with("1 topic can be rewritten. `run` would create"));
        let mixed = summary_of(vec![topic(None), topic(Some("unfit-target"))], vec![]);
        assert!(mixed.starts_with("1 of 2 topics can be rewritten; the errors below"), "{mixed}");
        assert!(!summary_of(vec![topic(Some("unfit-target"))], vec![]).contains("`run` would create"));
    }

    #[test]
    fn bad_records_are_counted_whether_or_not_the_job_tolerates_them() {
        let scanned = |error| {
            let scan = Some(Scan { records: 4, bad: 4, ..Scan::default() });
            summary_of(vec![TopicPlan { is_paused: false, scan, ..topic(error) }], vec![])
        };
        assert!(scanned(Some("bad-records")).starts_with("No topic can be rewritten in full"));
        for error in [Some("bad-records"), None] {
            assert!(scanned(error).contains("4 of the 4 records read cannot be rewritten."));
        }
    }

    #[test]
    fn nothing_is_promised_of_a_job_that_run_would_refuse() {
        let unused_mask = Finding::error("mask-matches-nothing", "m", "r");
        assert!(summary_of(vec![topic(None)], vec![unused_mask]).contains("would refuse the job"));
        assert!(summary_of(vec![topic(None), topic(Some("loop"))], vec![]).contains("would refuse the job"));
    }
}
