//! `reschema verify`.

use reschema_pipeline::verify::{Counts, Difference, TopicVerification, verify};
use serde_json::{Value, json};

use super::run::bad_records_line;
use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::LINES_SHOWN;
use crate::job_file::LoadedJob;
use crate::repeats::{RecordMessage, record_lines, topic_lines};
use crate::terminal::{Progress, count, counts_table, print, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let bar = Progress::start("records");
    let reports = verify(&loaded.job, &|done, total| bar.show(done, Some(total)));
    drop(bar);
    let reports = reports.map_err(|error| loaded.command_error(error))?;
    let verdict = verdict(&reports);
    let printed = print(if args.format == ReportFormat::Json {
        as_json(&reports, verdict.is_ok())
    } else {
        as_text(&reports, verdict.is_ok())
    });
    verdict.map_err(CommandError::FoundProblem).and(printed)
}

fn verdict(reports: &[TopicVerification]) -> Result<(), String> {
    let missing = total(reports, |counts| counts.missing);
    let different = total(reports, |counts| counts.different);
    let matched = total(reports, |counts| counts.matched);
    let not_copied = reports.iter().filter(|report| report.not_copied.is_some()).count();
    if missing + different > 0 {
        Err(format!("the target is not a true copy: {missing} missing, {different} different"))
    } else if matched == 0 {
        let why = if total(reports, |counts| counts.before_start) > 0 {
            "The job has copied no record since the offset at which it began".to_owned()
        } else if not_copied > 0 {
            format!("The job has not copied {}; the reasons are above", count(not_copied, "topic"))
        } else {
            "Check that the job has run under this `name`".to_owned()
        };
        Err(format!("no record was compared, which proves nothing. {why}"))
    } else if not_copied > 0 {
        Err(format!("the job has not copied {}; the reasons are above", count(not_copied, "topic")))
    } else {
        Ok(())
    }
}

fn total(reports: &[TopicVerification], count: impl Fn(&Counts) -> u64) -> u64 {
    reports.iter().map(|report| count(&report.counts)).sum()
}

/// The counts under the names of their columns and JSON keys.
fn named(counts: &Counts) -> [(&'static str, u64); 10] {
    [
        ("matched", counts.matched),
        ("missing", counts.missing),
        ("different", counts.different),
        ("repeated", counts.repeated),
        ("filtered", counts.filtered),
        ("dead_lettered", counts.dead_lettered),
        ("skipped", counts.skipped),
        ("expired", counts.expired),
        ("foreign", counts.foreign),
        ("pending", counts.pending),
    ]
}

fn as_text(reports: &[TopicVerification], passed: bool) -> String {
    let names = named(&Counts::default()).map(|(name, _)| name);
    let rows = reports.iter().map(|report| (report.topic.as_str(), named(&report.counts)));
    let mut lines = vec![counts_table(names, rows), String::new()];
    let not_copied = reports.iter().filter_map(|report| Some((&*report.topic, report.not_copied.as_deref()?)));
    let line = |topic: &str, why: &str| format!("The job has not copied {topic}: {why}");
    lines.extend(topic_lines(not_copied, LINES_SHOWN, line).iter().map(|line| printable(line)));
    for TopicVerification { topic, is_compacted, differences, .. } in reports {
        if *is_compacted {
            lines.push(format!("{topic}: the target is compacted, so the last value of each key was compared."));
        }
        let records = differences.iter().map(|difference| RecordMessage {
            partition: difference.partition,
            offset: difference.offset,
            field: difference.field.as_deref(),
            message: &difference.message,
        });
        lines.extend(record_lines(topic, records, LINES_SHOWN));
    }
    if let pending @ 1.. = total(reports, |counts| counts.pending) {
        let offsets = count(pending, "offset");
        lines.push(format!("The job is {offsets} behind the source. Those records were not compared."));
    }
    if let before_start @ 1.. = total(reports, |counts| counts.before_start) {
        let offsets = count(before_start, "offset");
        lines.push(format!("The job began after the first {offsets}. Those records were not compared."));
    }
    let dead_lettered = total(reports, |counts| counts.dead_lettered);
    let skipped = total(reports, |counts| counts.skipped);
    let not_in_target = bad_records_line(dead_lettered, skipped);
    if passed {
        let records = count(total(reports, |counts| counts.matched), "record");
        let others = if not_in_target.is_some() { "Apart from bad records, none" } else { "None" };
        lines.push(format!("{records} matched. {others} is missing or different."));
    }
    lines.extend(not_in_target);
    lines.join("\n").trim_end().to_owned()
}

fn as_json(reports: &[TopicVerification], passed: bool) -> String {
    let difference = |Difference { partition, offset, field, message, .. }: &Difference| -> Value {
        json!({ "partition": partition, "offset": offset, "field": field, "message": message })
    };
    let topic = |report: &TopicVerification| {
        let mut entry = json!({ "topic": report.topic, "targets": report.targets, "compacted": report.is_compacted });
        for (name, number) in named(&report.counts) {
            entry[name] = number.into();
        }
        if report.counts.before_start > 0 {
            entry["before_start"] = report.counts.before_start.into();
        }
        entry["differences"] = report.differences.iter().map(difference).collect();
        if let Some(why) = &report.not_copied {
            entry["not_copied"] = why.as_str().into();
        }
        entry
    };
    format!("{:#}", json!({ "passed": passed, "topics": reports.iter().map(topic).collect::<Value>() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_lacks_bad_records_does_not_say_that_none_is_missing() {
        let report = TopicVerification {
            topic: "orders".to_owned(),
            targets: Default::default(),
            is_compacted: false,
            counts: Counts { matched: 7, dead_lettered: 2, skipped: 1, ..Counts::default() },
            differences: Vec::new(),
            not_copied: None,
        };
        let ending = "7 records matched. Apart from bad records, none is missing or different.\n\
                      The target lacks 3 bad records: 2 went to the dead-letter topic, and the job skipped 1.";
        let text = as_text(&[report], true);
        assert!(text.ends_with(ending), "{text}");
    }

    #[test]
    fn topics_that_were_not_copied_for_one_reason_get_one_line_and_the_verdict_names_that_reason() {
        let reports = ["t1", "t2", "t3", "t4"].map(|topic| TopicVerification {
            topic: topic.to_owned(),
            targets: Default::default(),
            is_compacted: false,
            counts: Counts::default(),
            differences: Vec::new(),
            not_copied: Some(format!("the job would write to {topic}")),
        });
        let text = as_text(&reports, false);
        assert_eq!(text.matches("has not copied").count(), 1, "{text}");
        assert!(text.contains("the same for 3 more topics: t2, t3, t4"), "{text}");
        assert!(verdict(&reports).unwrap_err().ends_with("The job has not copied 4 topics; the reasons are above"));
    }
}
