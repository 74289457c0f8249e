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
    after_help = "Exit status: 0 fine; 1 a problem in schemas or data; 2 the command could not do its work.\n\nExample:\n  reschema demo"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log details, the Kafka client's too
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// The form of the log
    #[arg(long, global = true, value_enum, default_value_t)]
    pub log_format: ReportFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the real pipeline on an in-process broker and registry, and show before and after
    #[command(after_help = "Example:\n  reschema demo --keep")]
    Demo(demo::Args),
    /// Show what `run` would do to every topic and schema version, with every problem. Writes nothing
    #[command(after_help = "Example:\n  reschema plan -c job.properties --sample 1")]
    Plan(plan::Args),
    /// Read topics, rewrite their schemas and records, and write them on
    #[command(
        after_help = "Example:\n  reschema run --bootstrap-server localhost:9092 --registry http://localhost:8081 \\\n    --name ns --topics-regex 'shop-.*' --namespace com.shop --to 'fixed.${topic}' --until-end"
    )]
    Run(run::Args),
    /// Stand before a schema registry and rewrite the schemas that pass, so that no record need be copied
    #[command(
        after_help = "Example:\n  reschema proxy --for producers --listen 127.0.0.1:8082 --registry http://localhost:8081 \\\n    --topics-regex 'shop-.*' --namespace com.shop"
    )]
    Proxy(proxy::Args),
    /// Copy subjects to another registry, through the chain. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema migrate -c move.properties --preserve-ids --apply")]
    Migrate(migrate::Args),
    /// Compare the target with the source, record by record
    #[command(after_help = "Example:\n  reschema verify -c move.properties")]
    Verify(verify::Args),
    /// Carry the positions of consumer groups over to the target topics. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema offsets -c move.properties --group billing --apply")]
    Offsets(offsets::Args),
    /// Show how far a job is, who runs it, and what is paused. Changes nothing
    #[command(after_help = "Example:\n  reschema status -c move.properties")]
    Status(status::Args),
    /// Move a stopped job to another place in its topics. Without --apply it only reports
    #[command(
        after_help = "Example:\n  reschema reset -c move.properties --topics shop.orders --from 2026-01-31 --apply"
    )]
    Reset(reset::Args),
    /// Write the copies of dead letters whose cause is mended. Without --apply it only reports
    #[command(after_help = "Example:\n  reschema replay -c move.properties --apply")]
    Replay(replay::Args),
    /// Print a topic's records as JSON lines. Commits nothing
    #[command(
        after_help = "Example:\n  reschema cat shop.orders -c move.properties --partition 0 --offset 42 --limit 1 --rewrite"
    )]
    Cat(cat::Args),
    /// Say whether a registry will accept new schemas, and whether readers will get the right values
    #[command(after_help = "Example:\n  reschema check src/main/avro --against git:origin/main")]
    Check(check::Args),
    /// Push schema files to a registry, pull a registry into files, or compare two registries
    #[command(after_help = "Example:\n  reschema registry pull backup --registry http://localhost:8081")]
    Registry(registry::Args),
    /// Print what a schema becomes. Needs no servers
    #[command(after_help = "Example:\n  reschema schema --flatten --namespace com.shop order.avsc")]
    Schema(schema::Args),
    /// Rewrite an Avro container file, or JSON. Needs no servers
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
