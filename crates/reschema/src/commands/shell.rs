//! `reschema completions` and `reschema man`.

use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;

use crate::error::CommandError;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that the script is for
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// The folder to write the pages to, one for each command
    folder: PathBuf,
}

pub fn completions(args: &CompletionsArgs, mut command: Command) -> Result<(), CommandError> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "reschema", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

pub fn man(ManArgs { folder }: &ManArgs, command: Command) -> Result<(), CommandError> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| CommandError::io("write", folder, &error))
}
