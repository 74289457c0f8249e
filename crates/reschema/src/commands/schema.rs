//! `reschema schema`.

use std::path::PathBuf;

use reschema_files::schema_files::read_schema;
use reschema_pipeline::file::FileRewriter;

use crate::args::{JobArgs, KafkaArgs, TopicArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The schema: an .avsc, .avdl or .avpr file. FILE#NAME picks one type of an IDL or protocol file, and
    /// `-` is standard input
    file: PathBuf,
    /// A schema file, or a folder of them, with types that FILE refers to. May be repeated
    #[arg(long = "ref", value_name = "PATH")]
    references: Vec<PathBuf>,
    #[command(flatten)]
    source: TopicArgs,
    #[command(flatten)]
    job: JobArgs,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let loaded = LoadedJob::new(&args.job, &KafkaArgs::default())?;
    let topic = args.source.topic(&args.file);
    let part = args.source.part();
    let schema = read_schema(&args.file, &args.references, loaded.job.limits())?;
    let schema = schema.map_err(|error| CommandError::FoundProblem(error.to_string()).in_file(&args.file))?;
    let rewritten = FileRewriter::new(&loaded.job, &topic, part).and_then(|rewriter| rewriter.schema(&schema));
    let rewritten = rewritten.map_err(|error| loaded.command_error(error).in_file(&args.file))?;
    match rewritten {
        Some(schema) => print(format_args!("{schema:#}")),
        None => {
            let origin = if args.source.is_named_after_file() { ", which comes from the file's name" } else { "" };
            Err(CommandError::FoundProblem(format!(
                "there is no schema to print, as the transforms drop every record or produce no Avro {part}. They saw \
                 the topic name `{topic}`{origin}; if a predicate depends on that, set another with --topic"
            )))
        }
    }
}
