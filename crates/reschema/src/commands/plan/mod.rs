//! `reschema plan`.

mod json;
mod mapping;
mod proxy;
mod summary;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use reschema_pipeline::plan::{JobPlan, PlanOptions, TopicPlan, Version, plan, plan_proxy};
use reschema_schema_model::Schema;

use crate::args::{JobArgs, KafkaArgs, ProxyArgs, ReportFormat};
use crate::error::CommandError;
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
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    proxy: ProxyArgs,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::with_flags(&args.job, &args.kafka, &[args.proxy.key()])?;
    if loaded.job.proxy_audience().is_some() { of_proxy(args, &loaded) } else { of_copy(args, &loaded) }
}

fn of_copy(args: &Args, loaded: &LoadedJob) -> Result<(), CommandError> {
    let bar = Progress::start("topic checks");
    let plan = plan(
        &loaded.job,
        &PlanOptions { samples: args.sample, scan: args.scan, progress: &|done, total| bar.show(done, Some(total)) },
    );
    drop(bar);
    let plan = plan.map_err(|error| loaded.command_error(error))?;
    let printed =
        print(if args.format == ReportFormat::Json { json::report(&plan) } else { text::report(&plan, args.detail) });
    if let Some(folder) = &args.export {
        let versions = plan.topics.iter().filter(|topic| !topic.is_paused).flat_map(|topic| &topic.versions);
        let live = versions.map(|version| &version.rewritten).filter(|rewritten| !rewritten.is_deleted);
        export(&live.filter_map(|rewritten| Some((&rewritten.subject, rewritten.schema.as_ref()?))).collect(), folder)?;
    }
    findings(&plan).outcome("plan", args.strict).and(printed)
}

fn of_proxy(args: &Args, loaded: &LoadedJob) -> Result<(), CommandError> {
    if args.scan || args.sample > 0 {
        return Err(CommandError::CouldNotRun(
            "the plan of a proxy reads no records; leave out --scan and --sample".into(),
        ));
    }
    let bar = Progress::start("subjects");
    let done = AtomicU64::new(0);
    let plan = plan_proxy(&loaded.job, &|| bar.show(done.fetch_add(1, Relaxed) + 1, None));
    drop(bar);
    let plan = plan.map_err(|error| loaded.command_error(error))?;
    let printed =
        print(if args.format == ReportFormat::Json { proxy::json(&plan) } else { proxy::text(&plan, args.detail) });
    if let Some(folder) = &args.export {
        let latest =
            plan.subjects.iter().filter_map(|subject| Some((&subject.subject, subject.versions.last()?.result())));
        export(&latest.collect(), folder)?;
    }
    proxy::findings(&plan).outcome("plan", args.strict).and(printed)
}

fn findings(plan: &JobPlan) -> Findings<'_> {
    Findings::of_topics(&plan.findings, plan.topics.iter().flat_map(|topic| &topic.problems))
}

fn action(topic: &TopicPlan, version: &Version) -> &'static str {
    crate::findings::describe_action(version.action, topic.is_paused)
}

/// Writes each subject's schema in `latest` to a file of its own.
fn export(latest: &BTreeMap<&String, &Schema>, folder: &Path) -> Result<(), CommandError> {
    std::fs::create_dir_all(folder).map_err(|error| CommandError::io("create", folder, &error))?;
    for (subject, schema) in latest {
        // A subject may be any text, such as `../x`, and its file must stay inside the folder. This is not the
        // percent-encoding of URLs, as letters outside ASCII stay readable.
        let escape = |c: char| {
            if c.is_alphanumeric() || "._-".contains(c) { c.to_string() } else { format!("%{:02X}", u32::from(c)) }
        };
        let path = folder.join(format!("{}.avsc", subject.chars().map(escape).collect::<String>()));
        std::fs::write(&path, format!("{schema:#}\n")).map_err(|error| CommandError::io("write", &path, &error))?;
    }
    tracing::info!("wrote {} to {}", count(latest.len(), "schema"), folder.display());
    Ok(())
}
