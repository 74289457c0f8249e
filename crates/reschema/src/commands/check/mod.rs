//! `reschema check`.

mod ci;
mod text;

use std::path::PathBuf;

use clap::ValueEnum;
use reschema_check::{Baseline, Check, Error, ReportedViolation, Severity, Status, Totals, Waivers};
use reschema_schema_model::Level;

use crate::args::{JobArgs, KafkaArgs};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{count, print};

#[derive(clap::Args)]
pub struct Args {
    /// Schema files, or folders of SUBJECT.avsc. Without any, the registry's own histories are audited
    new: Vec<PathBuf>,
    /// The earlier versions: files or folders (oldest first), git:REV, or a registry's URL
    #[arg(long, value_name = "OLD", num_args = 1.., required = true)]
    against: Vec<String>,
    /// The compatibility level [default: the subject's in the registry, else BACKWARD]
    #[arg(long)]
    level: Option<Level>,
    /// Which verdicts to give
    #[arg(long, value_enum, default_value_t)]
    rules: Rules,
    /// The subject of a single file, or the one to audit [default: the file's name without its extension]
    #[arg(long)]
    subject: Option<String>,
    /// A schema file, or a folder of them, with types that the schemas refer to. May be repeated
    #[arg(long = "ref", value_name = "PATH")]
    references: Vec<PathBuf>,
    /// A file of findings to accept, one a line: RULE SUBJECT PATH
    #[arg(long, value_name = "FILE")]
    waivers: Option<PathBuf>,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Rules {
    /// Whether the registry accepts it, and whether readers get the right values
    #[default]
    Safe,
    /// Only whether the registry accepts it
    Registry,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Junit,
    Github,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let loaded = LoadedJob::new(&args.job, &KafkaArgs::default())?;
    let failure = |error| match error {
        Error::Config(error) => loaded.failure(error.into()),
        Error::File(error) => error.into(),
        other => Failure::Unable(other.to_string()),
    };
    let waivers = match &args.waivers {
        Some(file) => Waivers::read(file, loaded.job.limits()).map_err(failure)?,
        None => Waivers::default(),
    };
    let baseline = match Baseline::registry_url(&args.against).map_err(failure)? {
        Some(url) => Baseline::Registry(loaded.job.registry_at(url)?),
        None => Baseline::Stored(args.against.clone()),
    };
    let check = Check {
        new: &args.new,
        baseline,
        references: &args.references,
        subject: args.subject.as_deref(),
        level: args.level,
        checks_readers: args.rules == Rules::Safe,
        waivers,
        chain: loaded.job.chain(),
        naming: loaded.job.rewriter_options(),
        limits: loaded.job.limits(),
    };
    let report = check.run().map_err(failure)?;
    let printed = print(match args.format {
        Format::Text => text::report(&report),
        Format::Json => ci::json(&report),
        Format::Junit => ci::junit(&report, args.strict),
        Format::Github => ci::github(&report),
    });
    let Totals { errors, warnings, .. } = report.totals();
    if errors > 0 {
        return Err(Failure::Found(format!("the check found {}", count(errors, "error"))));
    }
    if warnings > 0 && args.strict {
        return Err(Failure::Found(format!("the check found {}, and --strict is set", count(warnings, "warning"))));
    }
    printed
}

fn status_name(status: Status) -> &'static str {
    match status {
        Status::New => "new",
        Status::Unchanged => "unchanged",
        Status::Changed => "changed",
        Status::Unreadable => "unreadable",
        Status::Audited => "audited",
    }
}

fn severity_name(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

/// The word that heads a finding.
fn label(finding: &ReportedViolation) -> &'static str {
    if finding.is_waived { "waived" } else { severity_name(finding.severity()) }
}
