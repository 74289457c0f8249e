//! `reschema registry pull`.

use std::path::PathBuf;

use reschema_pipeline::Side;
use reschema_pipeline::registry::{Pulled, pull};
use serde_json::json;

use crate::args::{KeyArgs, ReportFormat};
use crate::error::CommandError;
use crate::findings::{Findings, LINES_SHOWN, more};
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, print, printable};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write: a new one, or that of an earlier pull, whose subjects are then replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The registry, with /contexts/NAME for a context [default: the job's source registry]
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    keys: KeyArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::of_keys(&args.keys)?;
    let registry = loaded
        .job
        .sole_registry(Side::Source, args.registry.as_deref())
        .map_err(|error| loaded.command_error(error))?;
    let bar = Progress::start("subjects");
    let pulled = pull(&loaded.job, &registry, &args.folder, &|done, all| bar.show(done as u64, Some(all as u64)));
    drop(bar);
    let Pulled { subjects, versions, removed, findings, problems } =
        pulled.map_err(|error| loaded.command_error(error))?;
    let findings = Findings::of_subjects(&findings, &problems);
    if args.format == ReportFormat::Json {
        let warnings = findings.counts().warnings;
        let findings = findings.json();
        let report = json!({
            "subjects": subjects, "versions": versions, "removed": removed, "warnings": warnings, "findings": findings
        });
        return print(format_args!("{report:#}"));
    }
    let mut sections = findings.sections(LINES_SHOWN);
    if !removed.is_empty() {
        let names: String = removed.iter().take(LINES_SHOWN).map(|name| format!("\n  {}", printable(name))).collect();
        let what = count(removed.len(), "subject");
        sections.push(format!("Removed {what} of the earlier pull:{names}{}", more(removed.len(), LINES_SHOWN)));
    }
    let versions = count(versions, "version");
    let subjects = count(subjects.len(), "subject");
    sections.push(printable(&format!("Wrote {versions} of {subjects} to {}.", args.folder.display())));
    print(sections.join("\n\n"))
}
