//! `reschema check`.

mod ci;
mod text;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use reschema_check::{
    Baseline, Check, Error, Report, ReportedViolation, Severity, Status, Strategy, SubjectMap, Subjects, Totals,
    Waivers,
};
use reschema_files::storage::PassReason;
use reschema_pipeline::Side;
use reschema_pipeline::registry::{is_pulled_folder, read_folder};
use reschema_pipeline::scan::{ScanOptions, scan};
use reschema_schema_model::Level;
use reschema_transform::Part;

pub use self::ci::json as as_json;
pub use self::text::report as as_text;
use crate::args::{JobArgs, KafkaArgs};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::{Progress, count, print};

#[derive(clap::Args)]
pub struct Args {
    /// Schema files, or trees of .avsc, .avdl and .avpr. Without any, the registry's own histories are audited
    new: Vec<PathBuf>,
    /// The earlier versions: files or folders (oldest first), git:REV, or a registry's URL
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
    /// The registry of the topic's records. Sets source.schema.registry.url [default: that of --against]
    #[arg(long, value_name = "URL", requires = "against_topic")]
    registry: Option<String>,
    /// The compatibility level [default: the subject's in the registry, else BACKWARD]
    #[arg(long)]
    level: Option<Level>,
    /// Which verdicts to give
    #[arg(long, value_enum, default_value_t)]
    rules: Rules,
    /// The subject of a single file, or the one to audit [default: the file's name without its extension]
    #[arg(long, conflicts_with_all = ["subjects", "subject_strategy"])]
    subject: Option<String>,
    #[command(flatten)]
    tree: TreeArgs,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    job: JobArgs,
}

/// How a tree is read and judged, here and in `registry push`.
#[derive(clap::Args, Default, PartialEq)]
pub struct TreeArgs {
    /// A properties file that maps full names to subjects, as in com.shop.Order=orders-value
    #[arg(long, value_name = "FILE")]
    subjects: Option<PathBuf>,
    /// What names the subject of any other schema [default: file-name, or nothing with --subjects]
    #[arg(long, value_enum, value_name = "STRATEGY")]
    subject_strategy: Option<SubjectStrategy>,
    /// A schema file, or a folder of them, with types that the schemas refer to. May be repeated
    #[arg(long = "ref", value_name = "PATH")]
    references: Vec<PathBuf>,
    /// A file of findings to accept, one a line: RULE SUBJECT PATH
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
pub enum Rules {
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

impl TreeArgs {
    pub fn check<'a>(
        &'a self,
        loaded: &'a LoadedJob,
        new: &'a [PathBuf],
        baseline: Baseline,
        rules: Rules,
        progress: &'a (dyn Fn() + Sync),
    ) -> Result<Check<'a>, Failure> {
        let (limits, failure) = (loaded.job.limits(), |error| failure(loaded, error));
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
            checks_readers: rules == Rules::Safe,
            waivers: waivers.unwrap_or_default(),
            chain: loaded.job.chain(),
            naming: loaded.job.rewriter_options(),
            limits,
            progress,
        })
    }
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let (bootstrap_server, registry) = (args.bootstrap_server.clone(), args.registry.clone());
    let loaded = LoadedJob::new(&args.job, &KafkaArgs { bootstrap_server, registry, ..KafkaArgs::default() })?;
    if let Some(pulled) = args.new.iter().find(|path| is_pulled_folder(path)) {
        let remedy = "to audit it, give it to --against alone; to compare it, use `registry diff`";
        return Err(Failure::Unable(format!("{} is a folder that `registry pull` wrote; {remedy}", pulled.display())));
    }
    let bar = Progress::start("subjects");
    let progress = || bar.advance(1);
    let mut check = args.tree.check(&loaded, &args.new, baseline(&loaded, &args.against)?, args.rules, &progress)?;
    check.level = args.level;
    check.subjects.single.clone_from(&args.subject);
    let report = match &args.against_topic {
        Some(topic) => read_topic(&loaded, &check, topic, if args.key { Part::Key } else { Part::Value })?,
        None => check.run().map_err(|error| failure(&loaded, error))?,
    };
    drop(bar);
    let printed = print(match args.format {
        Format::Text => text::report(&report),
        Format::Json => format!("{:#}", ci::json(&report)),
        Format::Junit => ci::junit(&report, args.tree.strict),
        Format::Github => ci::github(&report),
    });
    outcome(&report, args.tree.strict).and(printed)
}

fn baseline(loaded: &LoadedJob, against: &[String]) -> Result<Baseline, Failure> {
    if let Some(url) = Baseline::registry_url(against).map_err(|error| failure(loaded, error))? {
        return Ok(Baseline::Registry(loaded.job.sole_registry(Side::Target, Some(url))?));
    }
    // It is not repeated, as it may hold a password.
    let is_login = |value: &String| value.contains('@') && !value.starts_with("git:") && !Path::new(value).exists();
    if against.iter().any(is_login) {
        return Err(Failure::Unable(
            "--against names no file; a registry's URL begins with http:// or https://".into(),
        ));
    }
    match against.iter().map(Path::new).find(|path| is_pulled_folder(path)) {
        Some(_) if against.len() > 1 => {
            Err(Failure::Unable("a pulled folder must be the only value of --against".into()))
        }
        Some(folder) => Ok(Baseline::Registry(read_folder(folder, loaded.job.limits())?.into())),
        None => Ok(Baseline::Stored(against.to_vec())),
    }
}

fn read_topic(loaded: &LoadedJob, check: &Check<'_>, topic: &str, part: Part) -> Result<Report, Failure> {
    let mut compared = check.compare_files().map_err(|error| failure(loaded, error))?;
    let mut records = compared.scan(topic, part).map_err(|error| failure(loaded, error))?;
    let fallback = match &check.baseline {
        Baseline::Registry(registry) if !registry.is_snapshot() => Some(registry),
        _ => None,
    };
    let bar = Progress::start("records");
    let options = ScanOptions { topic, part, fallback, progress: &|done, all| bar.show(done, Some(all)) };
    scan(&loaded.job, &options, &mut records).map_err(|error| loaded.failure(error))?;
    records.finish();
    Ok(compared.into_report())
}

pub fn failure(loaded: &LoadedJob, error: Error) -> Failure {
    match error {
        Error::Config(error) => loaded.failure(error.into()),
        Error::File(error) => error.into(),
        Error::Unpublishable(why) => Failure::Found(format!("nothing was written: {why}")),
        other => Failure::Unable(other.to_string()),
    }
}

pub fn outcome(report: &Report, is_strict: bool) -> Result<(), Failure> {
    let Totals { errors, warnings, .. } = report.totals();
    if errors > 0 {
        return Err(Failure::Found(format!("the check found {}", count(errors, "error"))));
    }
    if warnings > 0 && is_strict {
        return Err(Failure::Found(format!("the check found {}, and --strict is set", count(warnings, "warning"))));
    }
    Ok(())
}

/// The reason's name in JSON, and the reason in words.
fn pass_reason(reason: PassReason) -> (&'static str, &'static str) {
    match reason {
        PassReason::HiddenFolder => ("hidden-folder", "a hidden folder"),
        PassReason::PulledFolder => ("pulled-folder", "a folder that `registry pull` wrote"),
        PassReason::BrokenLink => ("broken-link", "a link that leads nowhere, or in a circle"),
        PassReason::NoTypes => ("no-types", "it declares no type"),
        PassReason::OtherFormat => ("other-format", "not .avsc, .avdl or .avpr"),
    }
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
