//! Gathers a job's keys from files and flags.

mod debezium_server;
mod formats;
mod repeat;
mod secrets;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use reschema_files::schema_files::{has_several_types, read_schema, split_type_name};
use reschema_files::text_file;
use reschema_files::tree::unwrap_reply;
use reschema_pipeline::{Error, Host, Job};
use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_transform::internal::split_list;

use self::secrets::Secrets;
use crate::args::{JobArgs, KafkaArgs, KeyArgs};
use crate::error::CommandError;

/// A job, and which file each key came from.
pub struct LoadedJob {
    pub job: Job,
    origins: KeyOrigins,
}

/// The file that each key was read from. A key that a flag has set is not listed.
#[derive(Default)]
struct KeyOrigins(HashMap<String, PathBuf>);

/// Gives a job the files and the environment of the machine that it runs on.
struct ThisMachine(Secrets);

impl Host for ThisMachine {
    fn resolve(&self, value: &str) -> Result<String, String> {
        self.0.resolve(value)
    }

    fn file(&self, path: &str) -> Result<Vec<u8>, String> {
        text_file::read_bytes(path.as_ref(), &Limits::default()).map_err(|error| error.to_string())
    }

    fn schema_text(&self, path: &str, limits: &Limits) -> Result<String, String> {
        if has_several_types(split_type_name(path.as_ref()).0) {
            return self.schema(path, limits).map(|schema| schema.to_string());
        }
        text_file::read(path.as_ref(), limits).map(unwrap_reply).map_err(|error| error.to_string())
    }

    fn schema(&self, path: &str, limits: &Limits) -> Result<Schema, String> {
        read_schema(path.as_ref(), &[], limits).map_err(|error| error.to_string())?.map_err(|error| {
            let hint = if error.undefined.is_some() {
                "; if another file defines it, put that file in the same folder"
            } else {
                ""
            };
            format!("{path}, line {}: {}{hint}", error.line, error.message)
        })
    }
}

impl LoadedJob {
    pub fn new(args: &JobArgs, kafka: &KafkaArgs) -> Result<Self, CommandError> {
        Self::with_flags(args, kafka, &[])
    }

    /// Loads the job of a command that applies no transforms, and so has only `-c` and `--set`.
    pub fn of_keys(keys: &KeyArgs) -> Result<Self, CommandError> {
        Self::new(&JobArgs { keys: keys.clone(), ..JobArgs::default() }, &KafkaArgs::default())
    }

    /// `flags` are the keys that a command's own flags stand for, each with its value if the flag was given.
    pub fn with_flags(args: &JobArgs, kafka: &KafkaArgs, flags: &[(&str, Option<&str>)]) -> Result<Self, CommandError> {
        let mut keys = GatheredKeys::default();
        for path in &args.keys.config {
            let pairs = formats::parse(&text_file::read(path, &Limits::default())?)
                .map_err(|why| CommandError::CouldNotRun(format!("{}: {why}", path.display())))?;
            for (key, value) in pairs {
                keys.set(&key, &value);
                keys.origins.0.insert(key, path.clone());
            }
        }
        keys.set_flags(kafka);
        for (key, value) in flags {
            if let Some(value) = value {
                keys.set(key, value);
            }
        }
        for pair in &args.keys.set {
            // The error does not quote the argument, which may be a secret whose key was forgotten.
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| CommandError::CouldNotRun("--set takes KEY=VALUE, but one has no `=`".into()))?;
            keys.set(key.trim(), value);
        }
        if args.flatten {
            keys.append_transform("flatten", &[("type", "Flatten$Value")]);
        }
        if let Some(schema) = &args.conform {
            let option = if schema == "latest" { "schema.version" } else { "schema.file" };
            keys.append_transform("conform", &[("type", "Conform$Value"), (option, schema)]);
        }
        if let Some(namespace) = &args.namespace {
            keys.append_transform("namespace", &[("type", "SetSchemaMetadata$Value"), ("schema.namespace", namespace)]);
        }
        let GatheredKeys { mut values, origins } = keys;
        let machine = ThisMachine(Secrets::take_from(&mut values));
        let mut job = Job::new(values, &machine).map_err(|error| origins.command_error(error.into()))?;
        job.suggest_flags(repeat::flags_to_repeat(&args.keys, kafka));
        for warning in job.warnings() {
            tracing::warn!("{warning}");
        }
        Ok(Self { job, origins })
    }

    /// Converts the error for the user. If it is about a key, it gains the name of the file that sets the key.
    pub fn command_error(&self, error: Error) -> CommandError {
        self.origins.command_error(error)
    }
}

impl KeyOrigins {
    fn command_error(&self, error: Error) -> CommandError {
        if let Error::Config(config) = &error
            && let Some(file) = self.0.get(config.key())
        {
            return CommandError::CouldNotRun(format!("{}: {error}", file.display()));
        }
        error.into()
    }
}

#[derive(Default)]
struct GatheredKeys {
    values: BTreeMap<String, String>,
    origins: KeyOrigins,
}

impl GatheredKeys {
    fn set(&mut self, key: &str, value: &str) {
        self.values.insert(key.to_owned(), value.to_owned());
        self.origins.0.remove(key);
    }

    fn set_flags(&mut self, flags: &KafkaArgs) {
        if flags.topics.is_some() || flags.topics_regex.is_some() {
            self.values.retain(|key, _| key != "topics" && key != "topics.regex");
        }
        let pairs = [
            ("source.bootstrap.servers", &flags.bootstrap_server),
            ("source.schema.registry.url", &flags.registry),
            ("name", &flags.name),
            ("topics", &flags.topics),
            ("topics.regex", &flags.topics_regex),
            ("target.topic", &flags.to),
        ];
        for (key, value) in pairs {
            if let Some(value) = value {
                self.set(key, value);
            }
        }
    }

    /// The transform keeps `alias` unless another has it already, so that `--set` can give it further options.
    fn append_transform(&mut self, alias: &str, options: &[(&str, &str)]) {
        let mut aliases = self.values.get("transforms").map_or(Vec::new(), |list| split_list(list));
        let mut alias = alias.to_owned();
        while aliases.contains(&alias) {
            alias.push('_');
        }
        for (option, value) in options {
            self.set(&format!("transforms.{alias}.{option}"), value);
        }
        aliases.push(alias);
        self.values.insert("transforms".to_owned(), aliases.join(","));
    }
}
