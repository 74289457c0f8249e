//! The `reschema` command: arguments, job files and reports.

mod args;
mod cli;
mod commands;
mod error;
mod findings;
mod http;
mod job_file;
mod logging;
mod repeats;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing::Level;

use crate::cli::{Cli, Command};
use crate::error::CommandError;

/// jemalloc also replaces C's `malloc`, which librdkafka calls for every record and header that it moves.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let usual = if matches!(cli.command, Command::Demo(_)) { Level::ERROR } else { Level::INFO };
    logging::start(if cli.verbose { Level::DEBUG } else { usual }, cli.log_format);
    let command =
        std::thread::Builder::new().stack_size(reschema_pipeline::STACK_BYTES).spawn(move || execute(&cli.command));
    let result = match command {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(CommandError::CouldNotRun(format!("could not start a thread: {error}"))),
    };
    result.map_or_else(CommandError::report, |()| ExitCode::SUCCESS)
}

fn execute(command: &Command) -> Result<(), CommandError> {
    match command {
        Command::Demo(args) => commands::demo::main(args),
        Command::Plan(args) => commands::plan::main(args),
        Command::Run(args) => commands::run::main(args),
        Command::Proxy(args) => commands::proxy::main(args),
        Command::Migrate(args) => commands::migrate::main(args),
        Command::Verify(args) => commands::verify::main(args),
        Command::Offsets(args) => commands::offsets::main(args),
        Command::Status(args) => commands::status::main(args),
        Command::Reset(args) => commands::reset::main(args),
        Command::Replay(args) => commands::replay::main(args),
        Command::Cat(args) => commands::cat::main(args),
        Command::Check(args) => commands::check::main(args),
        Command::Registry(args) => commands::registry::main(args),
        Command::Schema(args) => commands::schema::main(args),
        Command::Transforms(args) => commands::transforms::main(args),
        Command::File(args) => commands::file::main(args),
        Command::Completions(args) => commands::shell::completions(args, Cli::command()),
        Command::Man(args) => commands::shell::man(args, Cli::command()),
    }
}
