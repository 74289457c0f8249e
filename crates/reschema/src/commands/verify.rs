//! `reschema verify`.

use reschema_pipeline::verify::{Counts, Difference, TopicReport, verify};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, plain, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let loaded = LoadedJob::new(&args.job, &args.kafka)?;
    let bar = Progress::start("records");
    let reports = verify(&loaded.job, &|done, total| bar.show(done, Some(total)));
    drop(bar);
    let reports = reports.map_err(|error| loaded.failure(error))?;
    let verdict = verdict(&reports);
    let printed = print(if args.format == ReportFormat::Json {
        as_json(&reports, verdict.is_ok())
    } else {
        as_text(&reports, verdict.is_ok())
    });
    verdict.map_err(Failure::Found).and(printed)
}

fn verdict(reports: &[TopicReport]) -> Result<(), String> {
    let missing = total(reports, |counts| counts.missing);
    let different = total(reports, |counts| counts.different);
    let matched = total(reports, |counts| counts.matched);
    let not_copied = reports.iter().filter(|report| report.not_copied.is_some()).count();
    if missing + different > 0 {
        Err(format!("the target is not a true copy: {missing} missing, {different} different"))
    } else if matched == 0 && total(reports, |counts| counts.before_start) > 0 {
        Err("no record was compared, which proves nothing. The job has copied none since the place where it began"
            .to_owned())
    } else if matched == 0 {
        Err("no record was compared, which proves nothing. Check that the job has run under this `name`".to_owned())
    } else if not_copied > 0 {
        Err(format!("the job has not copied {}; the reasons are above", count(not_copied, "topic")))
    } else {
        Ok(())
    }
}

fn total(reports: &[TopicReport], count: impl Fn(&Counts) -> u64) -> u64 {
    reports.iter().map(|it| count(&it.counts)).sum()
}

fn named(it: &Counts) -> [(&'static str, u64); 10] {
    [
        ("matched", it.matched),
        ("missing", it.missing),
        ("different", it.different),
        ("repeated", it.repeated),
        ("filtered", it.filtered),
        ("dead_lettered", it.dead_lettered),
        ("skipped", it.skipped),
        ("expired", it.expired),
        ("foreign", it.foreign),
        ("pending", it.pending),
    ]
}

fn as_text(reports: &[TopicReport], passed: bool) -> String {
    let names = named(&Counts::default()).map(|(name, _)| name.replace('_', "-"));
    let heading: [_; 11] = std::array::from_fn(|at| if at == 0 { "topic" } else { names[at - 1].as_str() });
    let row = |it: &TopicReport| {
        std::array::from_fn(|at| if at == 0 { it.topic.clone() } else { named(&it.counts)[at - 1].1.to_string() })
    };
    let mut lines = vec![table("", heading, reports.iter().map(row)), String::new()];
    for TopicReport { topic, is_compacted, differences, not_copied, .. } in reports {
        if let Some(why) = not_copied {
            lines.push(plain(&format!("The job has not copied {topic}: {why}")));
        }
        lines.extend(
            is_compacted
                .then(|| format!("{topic}: the target is compacted, so the last value of each key was compared.")),
        );
        lines.extend(differences.iter().map(|Difference { partition, offset, field, message, .. }| {
            let field = field.as_ref().map_or(String::new(), |it| format!(", {it}"));
            plain(&format!("{topic}, partition {partition}, offset {offset}{field}: {message}"))
        }));
    }
    let pending = total(reports, |it| it.pending);
    lines.extend(
        (pending > 0)
            .then(|| format!("The job is {} behind the source. Those were not compared.", count(pending, "offset"))),
    );
    if let before_start @ 1.. = total(reports, |it| it.before_start) {
        lines
            .push(format!("The job began after the first {}. Those were not compared.", count(before_start, "offset")));
    }
    lines.extend(passed.then(|| {
        format!("{} matched. None is missing or different.", count(total(reports, |it| it.matched), "record"))
    }));
    lines.join("\n").trim_end().to_owned()
}

fn as_json(reports: &[TopicReport], passed: bool) -> String {
    let topic = |it: &TopicReport| {
        let mut entry = json!({ "topic": it.topic, "targets": it.targets, "compacted": it.is_compacted });
        named(&it.counts).into_iter().for_each(|(name, number)| entry[name] = number.into());
        if it.counts.before_start > 0 {
            entry["before_start"] = it.counts.before_start.into();
        }
        let difference = |it: &Difference| json!({ "partition": it.partition, "offset": it.offset, "field": it.field, "message": it.message });
        entry["differences"] = it.differences.iter().map(difference).collect();
        if let Some(why) = &it.not_copied {
            entry["not_copied"] = why.as_str().into();
        }
        entry
    };
    format!("{:#}", json!({ "passed": passed, "topics": reports.iter().map(topic).collect::<Value>() }))
}
