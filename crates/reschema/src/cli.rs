//! The command line.

use clap::{Parser, Subcommand};

use crate::args::ReportFormat;
use crate::commands::{
    cat, check, demo, file, migrate, offsets, plan, proxy, registry, replay, reset, run, schema, shell, status,
    transforms, verify,
};

/// Rewrites Avro schemas and data together, from Kafka to Kafka.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 on success, 1 if a problem was found in schemas or data, 2 if the command could not \
                  do its work.\n\nExample:\n  reschema demo"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log debug messages, including the Kafka client's
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// The format of the log, which goes to standard error
    #[arg(long, global = true, value_enum, default_value_t)]
    pub log_format: ReportFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run sample jobs on an in-process broker and registry, and show the data before and after
    #[command(after_help = "Example:\n  reschema demo --keep")]
    Demo(demo::Args),
    /// Show what `run` would do to each topic and schema version, and every problem that it would meet. Writes nothing
    #[command(after_help = "Example:\n  reschema plan -c job.properties --sample 1")]
    Plan(plan::Args),
    /// Read topics, rewrite their schemas and records, and write the results to the target topics
    #[command(after_help = "Example:\n  reschema run --bootstrap-server localhost:9092 \
                      --registry http://localhost:8081 \\\n    \
                      --name ns --topics-regex 'shop-.*' --namespace com.shop --to 'fixed.${topic}' --until-end")]
    Run(run::Args),
    /// Serve as a proxy in front of a schema registry and rewrite schemas on the way, without copying any record
    #[command(after_help = "Example:\n  reschema proxy --for producers --listen 127.0.0.1:8082 \
                      --registry http://localhost:8081 \\\n    --topics-regex 'shop-.*' --namespace com.shop")]
    Proxy(proxy::Args),
    /// Copy schemas from one registry to another, applying the job's transforms. Without --apply it only reports
    #[command(after_help = "This command copies schemas, and touches no record. To change records to a new schema, \
                            use the Conform transform: `reschema run --conform FILE`.\n\n\
                            Example:\n  reschema migrate -c move.properties --preserve-ids --apply")]
    Migrate(migrate::Args),
    /// Compare the target topics with the source topics, record by record
    #[command(after_help = "Example:\n  reschema verify -c move.properties")]
    Verify(verify::Args),
    /// Translate the committed offsets of consumer groups to the target topics. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema offsets -c move.properties --group billing --apply")]
    Offsets(offsets::Args),
    /// Show a job's offsets and lag, its running members, and its paused topics. Changes nothing
    #[command(after_help = "Example:\n  reschema status -c move.properties")]
    Status(status::Args),
    /// Reset the offsets at which a stopped job resumes. Without --apply it only reports
    #[command(
        after_help = "Example:\n  reschema reset -c move.properties --topics shop.orders --from 2026-01-31 --apply"
    )]
    Reset(reset::Args),
    /// Retry dead letters once their cause is fixed, and write them to the target. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema replay -c move.properties --apply")]
    Replay(replay::Args),
    /// Print a topic's records as JSON lines. Commits nothing
    #[command(after_help = "Example:\n  \
                      reschema cat shop.orders -c move.properties --partition 0 --offset 42 --limit 1 --rewrite")]
    Cat(cat::Args),
    /// Check whether a registry will accept new schemas, and whether readers will get the right values
    #[command(after_help = "Example:\n  reschema check src/main/avro --against git:origin/main")]
    Check(check::Args),
    /// Push schema files to a registry, pull a registry into files, or compare two registries
    #[command(after_help = "Example:\n  reschema registry pull backup --registry http://localhost:8081")]
    Registry(registry::Args),
    /// Apply the job's transforms to a schema file, and print the result. Needs no servers
    #[command(after_help = "Example:\n  reschema schema --flatten --namespace com.shop order.avsc")]
    Schema(schema::Args),
    /// Apply the job's transforms to the records of an Avro container file or a JSON file. Needs no servers
    #[command(after_help = "Example:\n  reschema file --flatten orders.avro flat.avro")]
    File(file::Args),
    /// List the transforms and predicates, with their options
    #[command(after_help = "Example:\n  reschema transforms --format json")]
    Transforms(transforms::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(reschema completions bash)")]
    Completions(shell::CompletionsArgs),
    /// Write the man pages
    #[command(after_help = "Example:\n  reschema man ~/.local/share/man/man1")]
    Man(shell::ManArgs),
}
