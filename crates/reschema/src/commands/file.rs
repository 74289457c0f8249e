//! `reschema file`.

use std::fs::{self, File, Permissions};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reschema_files::text_file::{is_standard_stream, open};
use reschema_pipeline::file::{FileRewriter, RewrittenFile};
use reschema_transform::Part;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::args::{JobArgs, KafkaArgs, TopicArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::count;

const BUFFER_BYTES: usize = 128 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The file to read: an Avro container, one JSON document, or JSON lines. `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write. It is created or replaced only if the command succeeds. `-` is standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    source: TopicArgs,
    #[command(flatten)]
    job: JobArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &KafkaArgs::default())?;
    let topic = args.source.topic(&args.input);
    let rewriter =
        FileRewriter::new(&loaded.job, &topic, args.source.part()).map_err(|error| loaded.command_error(error))?;
    // A small buffer, so that most of a block is read straight into its place.
    let input = BufReader::new(open(&args.input)?);
    let RewrittenFile { tally, is_json } = write_whole(&args.output, |output| {
        rewriter
            .file(input, BufWriter::with_capacity(BUFFER_BYTES, output))
            .map_err(|error| loaded.command_error(error).in_file(&args.input))
    })?;
    warn_of_extension(&args.output, is_json, args.source.part());
    tracing::info!("{} read, {} written, {} filtered", count(tally.read(), "record"), tally.written, tally.filtered);
    Ok(())
}

/// The input and the job decide the output's format. The file's extension does not, which may surprise the user.
fn warn_of_extension(output: &Path, is_json: bool, part: Part) {
    let extension = output.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let (holds, remedy) = match (extension.as_str(), is_json) {
        ("avro", true) => (
            "JSON",
            format!("For Avro, give JSON a schema with --conform, and leave target.{part}.format unset or avro"),
        ),
        ("json" | "jsonl" | "ndjson", false) => {
            ("an Avro container", format!("For JSON, set target.{part}.format=json"))
        }
        _ => return,
    };
    tracing::warn!("{} holds {holds}, despite its name. {remedy}", output.display());
}

/// The signals on which the command removes its temporary file and exits.
///
/// SIGHUP must stay ignored under `nohup`. Without `unsafe` only Linux's `/proc` tells whether it is ignored, so on
/// other systems it is left alone.
fn ending_signals() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let mut signals = vec![SIGINT, SIGTERM, SIGQUIT];
    if ignored.is_some_and(|mask| mask & 1 << (SIGHUP - 1) == 0) {
        signals.push(SIGHUP);
    }
    signals
}

/// Writes a temporary file beside `path` and renames it at the end, so that `path` is either complete or untouched.
fn write_whole<T>(
    path: &Path,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, CommandError>,
) -> Result<T, CommandError> {
    let failure = |error| CommandError::io("write", path, &error);
    let existing = fs::metadata(path).ok();
    if is_standard_stream(path) {
        return write(&mut std::io::stdout());
    } else if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A device or a pipe cannot be renamed onto.
        return write(&mut File::create(path).map_err(failure)?);
    }
    let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failure)?;
    let mut signals = Signals::new(ending_signals()).map_err(failure)?;
    let permissions = existing.map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
    let temporary = tempfile::Builder::new()
        .prefix(".reschema-")
        .permissions(permissions)
        .tempfile_in(destination.parent().unwrap_or(path));
    let mut temporary = temporary.map_err(|error| failure(error.kind().into()))?;
    let partial = temporary.path().to_owned();
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            fs::remove_file(partial).ok();
            std::process::exit(128 + signal);
        }
    });
    let result = write(&mut temporary)?;
    temporary.as_file().sync_all().map_err(failure)?;
    temporary.persist(destination).map_err(|error| failure(error.error))?;
    Ok(result)
}
