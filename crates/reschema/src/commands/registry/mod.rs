//! `reschema registry`.

mod diff;
mod pull;
mod push;

use crate::error::CommandError;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Register a folder of schema files, or restore a folder that `pull` wrote. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema registry push src/main/avro --subjects subjects.properties \\\n    \
                      --registry http://localhost:8081 --apply")]
    Push(push::Args),
    /// Write every subject and version of a registry to a folder
    #[command(after_help = "Example:\n  reschema registry pull backup --registry http://localhost:8081")]
    Pull(pull::Args),
    /// Compare two registries, or a registry and a pulled folder. The exit status is 1 if they differ
    #[command(after_help = "Example:\n  reschema registry diff backup http://localhost:8081")]
    Diff(diff::Args),
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    match &args.command {
        Command::Push(args) => push::main(args),
        Command::Pull(args) => pull::main(args),
        Command::Diff(args) => diff::main(args),
    }
}
