//! `reschema registry push`.

use std::path::PathBuf;

use reschema_check::{Baseline, Check, Report};
use reschema_pipeline::Side;
use reschema_pipeline::migrate::{Migration, Version};
use reschema_pipeline::registry::{PushedFolder, is_pulled_folder, push_folder, push_tree, read_folder};
use reschema_wire::Registry;
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::commands::check::{self, Rules, TreeArgs};
use crate::commands::migrate;
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// A tree of schema files, or a folder that `registry pull` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The registry, with /contexts/NAME for a context [default: the job's target]
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Write to the registry
    #[arg(long)]
    apply: bool,
    /// Keep the ids and version numbers of a pulled folder, through the registry's IMPORT mode. Sets preserve.ids
    #[arg(long)]
    preserve_ids: bool,
    /// Sets target.topic, which renames the subjects of a pulled folder and those that are named after files
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,
    /// Register each schema of a tree with its shared types inside it, and not as references
    #[arg(long)]
    inline: bool,
    /// Which verdicts to give
    #[arg(long, value_enum, default_value_t)]
    rules: Rules,
    #[command(flatten)]
    tree: TreeArgs,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let flags = [("preserve.ids", args.preserve_ids.then_some("true")), ("target.topic", args.to.as_deref())];
    let loaded = LoadedJob::with_flags(&args.job, &KafkaArgs::default(), &flags)?;
    let target = loaded.job.sole_registry(Side::Target, args.registry.as_deref()).map_err(|it| loaded.failure(it))?;
    if is_pulled_folder(&args.folder) { restore(args, &loaded, &target) } else { publish(args, &loaded, &target) }
}

fn restore(args: &Args, loaded: &LoadedJob, target: &Registry) -> Result<(), Failure> {
    if args.inline || args.rules != Rules::default() || args.tree != TreeArgs::default() {
        let flags = "--inline, --subjects, --subject-strategy, --ref, --rules, --waivers and --strict";
        return Err(Failure::Unable(format!("a pulled folder is restored as it is; {flags} are for a tree")));
    }
    let snapshot = read_folder(&args.folder, loaded.job.limits()).map_err(|error| loaded.failure(error))?;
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

fn publish(args: &Args, loaded: &LoadedJob, target: &Registry) -> Result<(), Failure> {
    if loaded.job.preserves_ids() {
        return Err(Failure::Unable(format!(
            "{} is no folder that `registry pull` wrote, so it has no ids to preserve",
            args.folder.display()
        )));
    }
    if loaded.job.selects_subjects() {
        tracing::warn!(
            "a tree is pushed whole; topics, topics.regex and subjects.regex choose only in a pulled folder"
        );
    }
    let inlines = args.inline || !target.tells_references_apart()?;
    if inlines && !args.inline {
        tracing::info!("shared types are inlined, as Apicurio 2 would not notice when a reference changes");
    }
    let (bar, failure) = (Progress::start("subjects"), |error| check::failure(loaded, error));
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
    // Into an empty registry that is as it should be.
    report.notices.retain(|notice| notice.rule != reschema_check::NOTHING_COMPARED);
    drop(bar);

    // A waiver cannot make a registry take a schema, and the other subjects may depend on it.
    let verdict = match report.subjects.iter().filter(|subject| !subject.is_accepted()).count() {
        0 => check::outcome(&report, args.tree.strict),
        refused => Err(Failure::Found(format!("the registry would refuse {}", count(refused, "subject")))),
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
    let mut sections = vec![table("", ["subject", "id", "action", "refers to"], migration.versions.iter().map(row))];
    sections.extend(migrate::findings(migration).sections(usize::MAX));
    sections.push(migrate::summary(migration));
    sections.join("\n\n")
}

/// It has the keys of a migration's report. A tree has no version numbers and no ids.
fn tree_as_json(report: &Report, migration: &Migration) -> Value {
    let mut json = migrate::as_json(migration);
    for (entry, version) in json["versions"].as_array_mut().into_iter().flatten().zip(&migration.versions) {
        (entry["source_version"], entry["source_id"]) = (Value::Null, Value::Null);
        entry["references"] = json!(referred_subjects(version));
    }
    let (errors, warnings) = migrate::findings(migration).totals();
    json["errors"] = (errors + report.totals().errors).into();
    json["warnings"] = (warnings + report.totals().warnings).into();
    json["default_level"] = Value::Null;
    json["check"] = check::as_json(report);
    json
}
