//! `reschema migrate`.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use reschema_pipeline::migrate::{MigrateOptions, Migration, Version, migrate};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::failure::Failure;
use crate::findings::{Findings, describe_action};
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, or_dash, print, stop_flag, table};

#[derive(clap::Args)]
pub struct Args {
    /// Write to the target registry
    #[arg(long)]
    apply: bool,
    /// Keep each schema's id and version number, through the target's IMPORT mode. Sets preserve.ids
    #[arg(long)]
    preserve_ids: bool,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let mut loaded = LoadedJob::new(&args.job, &args.kafka)?;
    if args.preserve_ids {
        loaded.job.preserve_ids();
    }
    let migration = with_options(&loaded, args.apply, |options| migrate(&loaded.job, options))?;
    let printed = print(match args.format {
        ReportFormat::Text => as_text(&migration),
        ReportFormat::Json => format!("{:#}", as_json(&migration)),
    });
    outcome(&migration, "migration").and(printed)
}

/// Runs a migration with its progress shown.
pub fn with_options<T>(
    loaded: &LoadedJob,
    apply: bool,
    run: impl FnOnce(&MigrateOptions<'_>) -> Result<T, reschema_pipeline::Error>,
) -> Result<T, Failure> {
    // Only an import has something to put back. All else can be killed at any point.
    let stop = if apply && loaded.job.preserves_ids() { stop_flag()? } else { Default::default() };
    let (reading, writing) = (Progress::start("subjects"), OnceCell::new());
    let on_write = &|| writing.get_or_init(|| Progress::start("versions written")).advance(1);
    let options = MigrateOptions { apply, stop: &stop, progress: &|| reading.advance(1), on_write };
    run(&options).map_err(|error| loaded.failure(error))
}

/// `work` is what the command calls it.
pub fn outcome(migration: &Migration, work: &str) -> Result<(), Failure> {
    match findings(migration).totals() {
        (errors @ 1.., _) => Err(Failure::Found(format!("the {work} has {}", count(errors, "error")))),
        _ if migration.was_stopped => {
            Err(Failure::Unable("stopped before the end; run the same command again to go on".into()))
        }
        _ => Ok(()),
    }
}

pub fn findings(migration: &Migration) -> Findings<'_> {
    Findings::of_subjects(&migration.findings, &migration.problems)
}

pub fn action_of(migration: &Migration, version: &Version) -> &'static str {
    describe_action(version.action, migration.is_applied && version.target_id.is_none())
}

pub fn as_text(migration: &Migration) -> String {
    let row = |version @ Version { rewritten, target_id, .. }: &Version| {
        let notes = [(rewritten.is_changed(), ", rewritten"), (rewritten.is_deleted, ", deleted")];
        let action =
            notes.iter().filter(|it| it.0).fold(action_of(migration, version).to_owned(), |text, it| text + it.1);
        let number = or_dash(rewritten.version.as_ref().map(|version| version.number));
        [
            version.source_subject.clone(),
            number,
            or_dash(rewritten.source_id),
            rewritten.subject.clone(),
            or_dash(*target_id),
            action,
        ]
    };
    let heading = ["subject", "version", "old id", "target", "new id", "action"];
    let mut sections = vec![table("", heading, migration.versions.iter().map(row))];
    sections.extend(findings(migration).sections(usize::MAX));
    sections.push(summary(migration));
    sections.join("\n\n")
}

pub fn summary(migration: &Migration) -> String {
    let new: Vec<_> = migration.versions.iter().filter(|it| action_of(migration, it) == "register").collect();
    let subjects: BTreeSet<_> = new.iter().map(|it| &it.rewritten.subject).collect();
    let work = format!("{} under {}", count(new.len(), "version"), count(subjects.len(), "subject"));
    match (migration.is_applied, findings(migration).totals().0) {
        (true, _) => format!("Registered {work}, and read each back."),
        (false, 0) => format!("Nothing was written. --apply would register {work}."),
        (false, _) => "Nothing was written, and nothing will be while any subject has an error.".to_owned(),
    }
}

pub fn as_json(migration: &Migration) -> Value {
    let findings = findings(migration);
    let versions = migration.versions.iter().map(|version @ Version { rewritten, target_id, .. }| {
        json!({
            "source_subject": version.source_subject,
            "source_version": rewritten.version.as_ref().map(|version| version.number),
            "source_id": rewritten.source_id,
            "deleted": rewritten.is_deleted,
            "subject": rewritten.subject,
            "id": target_id,
            "action": action_of(migration, version),
            "changed": rewritten.is_changed(),
        })
    });
    let ((errors, warnings), versions) = (findings.totals(), versions.collect::<Vec<_>>());
    let (applied, findings) = (migration.is_applied, findings.json());
    json!({ "applied": applied, "errors": errors, "warnings": warnings, "findings": findings, "versions": versions })
}
