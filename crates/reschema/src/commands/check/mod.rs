//! `reschema check`.

mod ci;
mod text;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use reschema_check::{
    Baseline, Check, Error, Report, ReportedViolation, Severity, Status, Strategy, SubjectMap, Subjects, Totals,
    Waivers,
};
use reschema_pipeline::Side;
use reschema_pipeline::registry::{is_pulled_folder, read_folder};
use reschema_pipeline::scan::{ScanOptions, scan};
use reschema_schema_model::Level;
use reschema_transform::Part;

pub use self::ci::json as as_json;
pub use self::text::report as as_text;
use crate::args::{JobArgs, KafkaArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, print};

#[derive(clap::Args)]
pub struct Args {
    /// The new schemas: files, or folders with .avsc, .avdl and .avpr files. Without any, the versions already in the
    /// registry are checked against each other
    new: Vec<PathBuf>,
    /// The earlier versions to compare with: files, folders or git:REV, oldest first; or one registry's URL
    #[arg(long, value_name = "OLD", num_args = 1.., required_unless_present = "against_topic")]
    against: Vec<String>,
    /// Read this topic, and count the records that the new schema cannot read or would misread
    #[arg(long, value_name = "TOPIC", requires = "new", conflicts_with = "rules")]
    against_topic: Option<String>,
    /// Read the topic's keys, not its values
    #[arg(long, requires = "against_topic")]
    key: bool,
    /// The topic's cluster. Sets source.bootstrap.servers
    #[arg(long, value_name = "HOST:PORT", requires = "against_topic")]
    bootstrap_server: Option<String>,
    /// The registry of the topic's records. Sets source.schema.registry.url [default: the URL of --against]
    #[arg(long, value_name = "URL", requires = "against_topic")]
    registry: Option<String>,
    /// The compatibility level [default: the subject's level in the registry, otherwise BACKWARD]
    #[arg(long)]
    level: Option<Level>,
    /// What to check
    #[arg(long, value_enum, default_value_t)]
    rules: CheckRules,
    /// The subject of a single file; without files, the only subject to check [default: the file's name without its
    /// extension]
    #[arg(long, conflicts_with_all = ["subjects", "subject_strategy"])]
    subject: Option<String>,
    #[command(flatten)]
    tree: TreeArgs,
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: CheckFormat,
    #[command(flatten)]
    job: JobArgs,
}

/// The flags that say how a tree of schema files is read and checked. `registry push` has them too.
#[derive(clap::Args, Default, PartialEq)]
pub struct TreeArgs {
    /// A properties file that maps full names to subjects, as in com.shop.Order=orders-value
    #[arg(long, value_name = "FILE")]
    subjects: Option<PathBuf>,
    /// How to name the subject of a schema that --subjects does not list [default: file-name; with --subjects, such a
    /// schema gets no subject]
    #[arg(long, value_enum, value_name = "STRATEGY")]
    subject_strategy: Option<SubjectStrategy>,
    /// A schema file, or a folder of them, with types that the schemas refer to. May be repeated
    #[arg(long = "ref", value_name = "PATH")]
    references: Vec<PathBuf>,
    /// A file of findings to accept, one on each line as RULE SUBJECT PATH
    #[arg(long, value_name = "FILE")]
    waivers: Option<PathBuf>,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    pub strict: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SubjectStrategy {
    /// The file's name without its extension
    FileName,
    /// The record's full name, as under RecordNameStrategy
    RecordName,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum CheckRules {
    /// Whether the registry accepts the schema, and whether readers get the right values
    #[default]
    Safe,
    /// Only whether the registry accepts the schema
    Registry,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum CheckFormat {
    #[default]
    Text,
    Json,
    Junit,
    Github,
}

impl TreeArgs {
    pub fn check<'a>(
        &'a self,
        loaded: &'a LoadedJob,
        new: &'a [PathBuf],
        baseline: Baseline,
        rules: CheckRules,
        progress: &'a (dyn Fn() + Sync),
    ) -> Result<Check<'a>, CommandError> {
        let limits = loaded.job.limits();
        let failure = |error| failure(loaded, error);
        let waivers = self.waivers.as_ref().map(|file| Waivers::read(file, limits)).transpose().map_err(failure)?;
        let map = self.subjects.as_ref().map(|file| SubjectMap::read(file, limits)).transpose().map_err(failure)?;
        let strategy = self.subject_strategy.map(|strategy| match strategy {
            SubjectStrategy::FileName => Strategy::FileName,
            SubjectStrategy::RecordName => Strategy::RecordName,
        });
        Ok(Check {
            new,
            baseline,
            references: &self.references,
            includes_referred_types: false,
            inlines: false,
            subjects: Subjects { single: None, map, strategy },
            level: None,
            checks_readers: rules == CheckRules::Safe,
            waivers: waivers.unwrap_or_default(),
            chain: loaded.job.chain(),
            naming: loaded.job.rewriter_options(),
            limits,
            progress,
        })
    }
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let bootstrap_server = args.bootstrap_server.clone();
    let registry = args.registry.clone();
    let loaded = LoadedJob::new(&args.job, &KafkaArgs { bootstrap_server, registry, ..KafkaArgs::default() })?;
    if let Some(pulled) = args.new.iter().find(|path| is_pulled_folder(path)) {
        let remedy = "to audit it, pass it to --against and name no new schemas; to compare it, use `registry diff`";
        return Err(CommandError::CouldNotRun(format!(
            "{} is a folder that `registry pull` wrote; {remedy}",
            pulled.display()
        )));
    }
    let bar = Progress::start("subjects");
    let progress = || bar.advance(1);
    let mut check = args.tree.check(&loaded, &args.new, baseline(&loaded, &args.against)?, args.rules, &progress)?;
    check.level = args.level;
    check.subjects.single.clone_from(&args.subject);
    let report = match &args.against_topic {
        Some(topic) => read_topic(&loaded, &check, topic, if args.key { Part::Key } else { Part::Value })?,
        None => check.run().map_err(|error| match missing_baseline(&error, &args.against) {
            Some(value) => CommandError::CouldNotRun(format!("{error}. For a git revision, write git:{value}")),
            None => failure(&loaded, error),
        })?,
    };
    drop(bar);
    let printed = print(match args.format {
        CheckFormat::Text => text::report(&report),
        CheckFormat::Json => format!("{:#}", ci::json(&report)),
        CheckFormat::Junit => ci::junit(&report, args.tree.strict),
        CheckFormat::Github => ci::github(&report),
    });
    outcome(&report, args.tree.strict).and(printed)
}

/// The value of `--against` that names no file, if that is what the error is about.
fn missing_baseline<'a>(error: &Error, against: &'a [String]) -> Option<&'a String> {
    let Error::File(reschema_files::Error::Io { path, .. }) = error else { return None };
    against.iter().find(|value| Path::new(value) == path && !path.exists())
}

fn baseline(loaded: &LoadedJob, against: &[String]) -> Result<Baseline, CommandError> {
    if let Some(url) = Baseline::registry_url(against).map_err(|error| failure(loaded, error))? {
        return Ok(Baseline::Registry(loaded.job.sole_registry(Side::Target, Some(url))?));
    }
    // The error does not quote the value, which may be a mistyped URL with a password.
    let is_login = |value: &String| value.contains('@') && !value.starts_with("git:") && !Path::new(value).exists();
    if against.iter().any(is_login) {
        return Err(CommandError::CouldNotRun(
            "--against names no file; a registry's URL begins with http:// or https://".into(),
        ));
    }
    match against.iter().map(Path::new).find(|path| is_pulled_folder(path)) {
        Some(_) if against.len() > 1 => Err(CommandError::CouldNotRun(
            "a folder that `registry pull` wrote must be the only value of --against".into(),
        )),
        Some(folder) => Ok(Baseline::Registry(read_folder(folder, loaded.job.limits())?.into())),
        None => Ok(Baseline::Stored(against.to_vec())),
    }
}

fn read_topic(loaded: &LoadedJob, check: &Check<'_>, topic: &str, part: Part) -> Result<Report, CommandError> {
    let mut compared = check.compare_files().map_err(|error| failure(loaded, error))?;
    let mut records = compared.scan(topic, part).map_err(|error| failure(loaded, error))?;
    let fallback = match &check.baseline {
        Baseline::Registry(registry) if !registry.is_snapshot() => Some(registry),
        _ => None,
    };
    let bar = Progress::start("records");
    let options = ScanOptions { topic, part, fallback, progress: &|done, all| bar.show(done, Some(all)) };
    scan(&loaded.job, &options, &mut records).map_err(|error| loaded.command_error(error))?;
    records.finish();
    Ok(compared.into_report())
}

pub fn failure(loaded: &LoadedJob, error: Error) -> CommandError {
    match error {
        Error::Config(error) => loaded.command_error(error.into()),
        Error::File(error) => error.into(),
        Error::Unpublishable(why) => CommandError::FoundProblem(format!("nothing was written: {why}")),
        other => CommandError::CouldNotRun(other.to_string()),
    }
}

pub fn outcome(report: &Report, is_strict: bool) -> Result<(), CommandError> {
    let Totals { errors, warnings, .. } = report.totals();
    if errors > 0 {
        return Err(CommandError::FoundProblem(format!("the check found {}", text::total(report, Severity::Error))));
    }
    if warnings > 0 && is_strict {
        let warnings = text::total(report, Severity::Warning);
        return Err(CommandError::FoundProblem(format!("the check found {warnings}, and --strict is set")));
    }
    Ok(())
}

fn status_name(status: Status) -> &'static str {
    match status {
        Status::New => "new",
        Status::Unchanged => "unchanged",
        Status::Changed => "changed",
        Status::Unreadable => "unreadable",
        Status::Audited => "audited",
        Status::Scanned => "scanned",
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
