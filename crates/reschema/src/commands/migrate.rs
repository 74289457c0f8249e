//! `reschema migrate`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use reschema_pipeline::migrate::{MigrateOptions, Migration, Version, migrate};
use serde_json::json;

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
    // Only an import has something to put back. All else can be killed at any point.
    let stop = if args.apply && loaded.job.preserves_ids() { stop_flag()? } else { Default::default() };
    let (bar, done) = (Progress::start("subjects", false), AtomicU64::new(0));
    let progress = &|| bar.show(done.fetch_add(1, Relaxed) + 1, None);
    let migration = migrate(&loaded.job, &MigrateOptions { apply: args.apply, stop: &stop, progress });
    drop(bar);
    let migration = migration.map_err(|error| loaded.failure(error))?;
    let findings = Findings::of_subjects(&migration.findings, &migration.problems);
    let printed = print(if args.format == ReportFormat::Json {
        as_json(&migration, &findings)
    } else {
        as_text(&migration, &findings)
    });
    match findings.totals() {
        (errors @ 1.., _) => Err(Failure::Found(format!("the migration has {}", count(errors, "error")))),
        _ if migration.was_stopped => {
            Err(Failure::Unable("stopped before the end; run the same command again to go on".into()))
        }
        _ => printed,
    }
}

fn action_of(migration: &Migration, version: &Version) -> &'static str {
    describe_action(version.action, migration.is_applied && version.target_id.is_none())
}

fn as_text(migration: &Migration, findings: &Findings<'_>) -> String {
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
    sections.extend(findings.sections(usize::MAX));
    let new: Vec<_> = migration.versions.iter().filter(|it| action_of(migration, it) == "register").collect();
    let subjects: BTreeSet<_> = new.iter().map(|it| &it.rewritten.subject).collect();
    let work = format!("{} under {}", count(new.len(), "version"), count(subjects.len(), "subject"));
    sections.push(match (migration.is_applied, findings.totals().0) {
        (true, _) => format!("Registered {work}, and read each back."),
        (false, 0) => format!("Nothing was written. --apply would register {work}."),
        (false, _) => "Nothing was written, and nothing will be while any subject has an error.".to_owned(),
    });
    sections.join("\n\n")
}

fn as_json(migration: &Migration, findings: &Findings<'_>) -> String {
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
    format!(
        "{:#}",
        json!({ "applied": applied, "errors": errors, "warnings": warnings, "findings": findings, "versions": versions })
    )
}
