//! `reschema registry push`.

use std::path::PathBuf;

use reschema_check::{Baseline, Check, Report};
use reschema_pipeline::Side;
use reschema_pipeline::migrate::{Migration, Version};
use reschema_pipeline::registry::{PushedFolder, is_pulled_folder, push_folder, push_tree, read_folder};
use reschema_wire::Registry;
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::commands::check::{self, CheckRules, TreeArgs};
use crate::commands::migrate;
use crate::error::CommandError;
use crate::findings::FindingCounts;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// A tree of schema files, or a folder that `registry pull` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The registry, with /contexts/NAME for a context [default: the job's target registry]
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Write to the registry
    #[arg(long)]
    apply: bool,
    /// Keep the ids and version numbers of a pulled folder, through the registry's IMPORT mode. Sets preserve.ids
    #[arg(long)]
    preserve_ids: bool,
    /// Rename the subjects of a pulled folder, and subjects that are named after files, as if their topics were
    /// copied to TOPIC. Sets target.topic
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,
    /// Register each schema of a tree with its shared types inside it, and not as references
    #[arg(long)]
    inline: bool,
    /// What to check before anything is registered
    #[arg(long, value_enum, default_value_t)]
    rules: CheckRules,
    #[command(flatten)]
    tree: TreeArgs,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let flags = [("preserve.ids", args.preserve_ids.then_some("true")), ("target.topic", args.to.as_deref())];
    let loaded = LoadedJob::with_flags(&args.job, &KafkaArgs::default(), &flags)?;
    let target = loaded
        .job
        .sole_registry(Side::Target, args.registry.as_deref())
        .map_err(|error| loaded.command_error(error))?;
    if is_pulled_folder(&args.folder) { restore(args, &loaded, &target) } else { publish(args, &loaded, &target) }
}

fn restore(args: &Args, loaded: &LoadedJob, target: &Registry) -> Result<(), CommandError> {
    if args.inline || args.rules != CheckRules::default() || args.tree != TreeArgs::default() {
        let flags = "--inline, --subjects, --subject-strategy, --ref, --rules, --waivers and --strict";
        return Err(CommandError::CouldNotRun(format!(
            "a pulled folder is restored as it is; {flags} apply only to a tree"
        )));
    }
    let snapshot = read_folder(&args.folder, loaded.job.limits()).map_err(|error| loaded.command_error(error))?;
    let PushedFolder { migration, default } =
        migrate::with_options(loaded, args.apply, |options| push_folder(&loaded.job, snapshot, target, options))?;
    let printed = print(match (args.format, default) {
        (ReportFormat::Json, default) => {
            let mut report = migrate::as_json(&migration);
            report["default_level"] = json!(default.map(|default| default.level.to_string()));
            report["check"] = Value::Null;
            format!("{report:#}")
        }
        (ReportFormat::Text, Some(default)) => {
            let verb = if migration.is_applied { "is now" } else { "would become" };
            format!("The target was empty, so its default level {verb} {default}.\n\n{}", migrate::as_text(&migration))
        }
        (ReportFormat::Text, None) => migrate::as_text(&migration),
    });
    migrate::outcome(&migration, "push").and(printed)
}

fn publish(args: &Args, loaded: &LoadedJob, target: &Registry) -> Result<(), CommandError> {
    if loaded.job.preserves_ids() {
        return Err(CommandError::CouldNotRun(format!(
            "{} is not a folder that `registry pull` wrote, so it has no ids to preserve",
            args.folder.display()
        )));
    }
    if loaded.job.selects_subjects() {
        tracing::warn!("a tree is pushed whole; topics, topics.regex and subjects.regex apply only to a pulled folder");
    }
    let inlines = args.inline || !target.tells_references_apart()?;
    if inlines && !args.inline {
        tracing::info!("shared types are inlined, as Apicurio 2 would not notice when a reference changes");
    }
    let bar = Progress::start("subjects");
    let failure = |error| check::failure(loaded, error);
    let progress = || bar.advance(1);
    let baseline = Baseline::Registry(target.clone());
    let check = Check {
        includes_referred_types: true,
        inlines,
        ..args.tree.check(loaded, std::slice::from_ref(&args.folder), baseline, args.rules, &progress)?
    };
    let compared = check.compare_files().map_err(failure)?;
    let publications = compared.publications().map_err(failure)?;
    let mut report = compared.into_report();
    // On a first push there is nothing to compare with, which needs no warning.
    report.notices.retain(|notice| notice.rule != reschema_check::NOTHING_COMPARED);
    drop(bar);

    // A waiver cannot make the registry accept a schema. Nothing is pushed then, as other subjects may refer to it.
    let verdict = match report.subjects.iter().filter(|subject| !subject.is_accepted()).count() {
        0 => check::outcome(&report, args.tree.strict),
        refused => {
            let hint = if report.totals().errors == 0 { "; a waiver cannot change that" } else { "" };
            Err(CommandError::FoundProblem(format!("the registry would refuse {}{hint}", count(refused, "subject"))))
        }
    };
    let migration = if verdict.is_ok() {
        migrate::with_options(loaded, args.apply, |options| push_tree(&loaded.job, publications, target, options))?
    } else {
        Migration::default()
    };
    let printed = print(match args.format {
        ReportFormat::Text if verdict.is_err() => format!("{}\n\nNothing was written.", check::as_text(&report)),
        ReportFormat::Text => format!("{}\n\n{}", check::as_text(&report), tree_as_text(&migration)),
        ReportFormat::Json => format!("{:#}", tree_as_json(&report, &migration)),
    });
    verdict.and(migrate::outcome(&migration, "push")).and(printed)
}

fn referred_subjects(version: &Version) -> Vec<&str> {
    version.rewritten.text.references.iter().map(|reference| reference.subject.as_str()).collect()
}

fn tree_as_text(migration: &Migration) -> String {
    let row = |version: &Version| {
        let action = migrate::action_of(migration, version).to_owned();
        [version.rewritten.subject.clone(), or_dash(version.target_id), action, referred_subjects(version).join(", ")]
    };
    let heading = ["subject", "id", "action", "refers to"];
    migrate::text_report(migration, table("", heading, migration.versions.iter().map(row)))
}

/// The report has the same keys as a migration's. The source's version and id are null, as a tree has neither.
fn tree_as_json(report: &Report, migration: &Migration) -> Value {
    let mut json = migrate::as_json(migration);
    for (entry, version) in json["versions"].as_array_mut().into_iter().flatten().zip(&migration.versions) {
        entry["source_version"] = Value::Null;
        entry["source_id"] = Value::Null;
        entry["references"] = json!(referred_subjects(version));
    }
    let FindingCounts { errors, warnings } = migrate::findings(migration).counts();
    json["errors"] = (errors + report.totals().errors).into();
    json["warnings"] = (warnings + report.totals().warnings).into();
    json["default_level"] = Value::Null;
    json["check"] = check::as_json(report);
    json
}
