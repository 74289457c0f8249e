//! `reschema plan`.

mod json;
mod mapping;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reschema_pipeline::plan::{Plan, PlanOptions, TopicPlan, Version, plan};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::findings::Findings;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, print};

#[derive(clap::Args)]
pub struct Args {
    /// Show every topic, version, type and field, and every finding
    #[arg(long)]
    detail: bool,
    /// Show this many records of each topic, before and after
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    sample: usize,
    /// Read every record, and count schema ids, tombstones and records that cannot be rewritten
    #[arg(long)]
    scan: bool,
    /// Write the latest rewritten schema of each subject to DIR/SUBJECT.avsc
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    strict: bool,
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
    let bar = Progress::start("steps", true);
    let plan = plan(
        &loaded.job,
        &PlanOptions { samples: args.sample, scan: args.scan, progress: &|done, total| bar.show(done, Some(total)) },
    );
    drop(bar);
    let plan = plan.map_err(|error| loaded.failure(error))?;
    let printed =
        print(if args.format == ReportFormat::Json { json::report(&plan) } else { text::report(&plan, args.detail) });
    if let Some(folder) = &args.export {
        export(&plan, folder)?;
    }
    match findings(&plan).totals() {
        (errors @ 1.., _) => Err(Failure::Found(format!("the plan has {}", count(errors, "error")))),
        (_, warnings @ 1..) if args.strict => {
            Err(Failure::Found(format!("the plan has {}, and --strict is set", count(warnings, "warning"))))
        }
        _ => printed,
    }
}

fn findings(plan: &Plan) -> Findings<'_> {
    Findings::of_topics(&plan.findings, plan.topics.iter().flat_map(|it| &it.problems))
}

fn action(topic: &TopicPlan, version: &Version) -> &'static str {
    crate::findings::describe_action(version.action, topic.is_paused)
}

fn export(plan: &Plan, folder: &Path) -> Result<(), Failure> {
    let versions = plan.topics.iter().filter(|it| !it.is_paused).flat_map(|it| &it.versions);
    let latest: BTreeMap<_, _> = versions
        .filter(|it| !it.rewritten.is_deleted)
        .filter_map(|it| Some((&it.rewritten.subject, it.rewritten.schema.as_ref()?)))
        .collect();
    std::fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, &error))?;
    for (subject, schema) in &latest {
        // A subject may be any text, and must not lead out of the folder.
        let escape = |c: char| {
            if c.is_alphanumeric() || "._-".contains(c) { c.to_string() } else { format!("%{:02X}", u32::from(c)) }
        };
        let path = folder.join(format!("{}.avsc", subject.chars().map(escape).collect::<String>()));
        std::fs::write(&path, format!("{schema:#}\n")).map_err(|error| Failure::io("write", &path, &error))?;
    }
    tracing::info!("wrote {} to {}", count(latest.len(), "schema"), folder.display());
    Ok(())
}
