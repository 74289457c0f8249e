//! `reschema schema`.

use std::path::PathBuf;

use reschema_files::schema_files::read_schema;
use reschema_pipeline::file::FileRewriter;

use crate::args::{JobArgs, KafkaArgs, TopicArgs};
use crate::failure::Failure;
use crate::job_file::LoadedJob;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The schema, as .avsc, .avdl or .avpr. FILE#NAME is one type of IDL or a protocol, and `-` is standard input
    file: PathBuf,
    /// A schema file, or a folder of them, with types that FILE refers to. May be repeated
    #[arg(long = "ref", value_name = "PATH")]
    references: Vec<PathBuf>,
    #[command(flatten)]
    source: TopicArgs,
    #[command(flatten)]
    job: JobArgs,
}

pub fn main(args: &Args) -> Result<(), Failure> {
    let loaded = LoadedJob::new(&args.job, &KafkaArgs::default())?;
    let (topic, part) = (args.source.topic(&args.file), args.source.part());
    let schema = read_schema(&args.file, &args.references, loaded.job.limits())?;
    let schema = schema.map_err(|error| Failure::Found(error.to_string()).in_file(&args.file))?;
    let rewritten = FileRewriter::new(&loaded.job, &topic, part).and_then(|rewriter| rewriter.schema(&schema));
    let rewritten = rewritten.map_err(|error| loaded.failure(error).in_file(&args.file))?;
    match rewritten {
        Some(schema) => print(format_args!("{schema:#}")),
        None => Err(Failure::Found(format!(
            "no {part} of topic {topic} passes the chain, so there is no schema; see --topic"
        ))),
    }
}
