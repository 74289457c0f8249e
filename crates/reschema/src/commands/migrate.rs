//! `reschema migrate`.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use reschema_pipeline::migrate::{MigrateOptions, Migration, Version, migrate};
use serde_json::{Value, json};

use crate::args::{JobArgs, KafkaArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::{FindingCounts, Findings, describe_action};
use crate::job_file::LoadedJob;
use crate::signals::{STOPPED_EARLY, stop_flag};
use crate::terminal::{Progress, count, or_dash, print, table};

#[derive(clap::Args)]
pub struct Args {
    /// Register the schemas in the target registry
    #[arg(long)]
    apply: bool,
    /// Keep each schema's id and version number, through the target's IMPORT mode. Sets preserve.ids
    #[arg(long)]
    preserve_ids: bool,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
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
) -> Result<T, CommandError> {
    // An import must restore the target's modes before it ends. Any other migration can be killed at any point.
    let stop = if apply && loaded.job.preserves_ids() { stop_flag()? } else { Default::default() };
    let reading = Progress::start("subjects");
    let writing = OnceCell::new();
    let on_write = &|| writing.get_or_init(|| Progress::start("versions written")).advance(1);
    let options = MigrateOptions { apply, stop: &stop, progress: &|| reading.advance(1), on_write };
    run(&options).map_err(|error| loaded.command_error(error))
}

/// How the command ends. `work` is the word for it in the error: "migration" or "push".
pub fn outcome(migration: &Migration, work: &str) -> Result<(), CommandError> {
    findings(migration).outcome(work, false)?;
    if migration.was_stopped {
        return Err(CommandError::CouldNotRun(STOPPED_EARLY.to_owned()));
    }
    Ok(())
}

pub fn findings(migration: &Migration) -> Findings<'_> {
    Findings::of_subjects(&migration.findings, &migration.problems)
}

pub fn action_of(migration: &Migration, version: &Version) -> &'static str {
    describe_action(version.action, migration.is_applied && version.target_id.is_none())
}

pub fn as_text(migration: &Migration) -> String {
    let row = |version @ Version { rewritten, target_id, .. }: &Version| {
        let mut action = action_of(migration, version).to_owned();
        if rewritten.is_changed() {
            action += ", rewritten";
        }
        if rewritten.is_deleted {
            action += ", deleted";
        }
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
    let heading = ["subject", "version", "old id", "target subject", "new id", "action"];
    text_report(migration, table("", heading, migration.versions.iter().map(row)))
}

/// The table of versions, followed by the findings and the summary.
pub fn text_report(migration: &Migration, table: String) -> String {
    let mut sections = vec![table];
    sections.extend(findings(migration).sections(usize::MAX));
    sections.push(summary(migration));
    sections.join("\n\n")
}

fn summary(migration: &Migration) -> String {
    let new: Vec<_> = migration.versions.iter().filter(|version| action_of(migration, version) == "register").collect();
    let subjects: BTreeSet<_> = new.iter().map(|version| &version.rewritten.subject).collect();
    let work = format!("{} under {}", count(new.len(), "version"), count(subjects.len(), "subject"));
    match (migration.is_applied, migration.has_errors()) {
        (true, true) => format!("Registered {work}, but the errors above leave the target incomplete."),
        (true, false) if migration.was_stopped => format!("Registered {work} before the command was stopped."),
        (true, false) if new.is_empty() => "Registered 0 versions, as the target needs none.".to_owned(),
        (true, false) => format!("Registered {work}, and read each back."),
        (false, false) => format!("Nothing was written. --apply would register {work}."),
        (false, true) => "Nothing was written, and nothing will be until the errors above are fixed.".to_owned(),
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
    let FindingCounts { errors, warnings } = findings.counts();
    json!({
        "applied": migration.is_applied,
        "errors": errors,
        "warnings": warnings,
        "findings": findings.json(),
        "versions": versions.collect::<Vec<_>>(),
    })
}

#[cfg(test)]
mod tests {
    use reschema_transform::Finding;

    use super::*;

    #[test]
    fn the_summary_claims_success_only_without_errors_and_at_the_end() {
        let applied = || Migration { is_applied: true, ..Migration::default() };
        let errors = || vec![Finding::error("registry-refused", "it was refused", "fix it")];
        assert_eq!(summary(&applied()), "Registered 0 versions, as the target needs none.");
        assert!(summary(&Migration { findings: errors(), ..applied() }).ends_with("leave the target incomplete."));
        assert!(summary(&Migration { was_stopped: true, ..applied() }).ends_with("the command was stopped."));
        assert!(summary(&Migration { findings: errors(), ..Migration::default() }).ends_with("above are fixed."));
    }
}
