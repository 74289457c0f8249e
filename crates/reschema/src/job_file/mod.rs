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
use crate::failure::Failure;

/// A job, and which file each key came from.
pub struct LoadedJob {
    pub job: Job,
    origins: Origins,
}

#[derive(Default)]
struct Origins(HashMap<String, PathBuf>);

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
                "; if another file defines it, put that in the same folder"
            } else {
                ""
            };
            format!("{path}, line {}: {}{hint}", error.line, error.message)
        })
    }
}

impl LoadedJob {
    pub fn new(args: &JobArgs, kafka: &KafkaArgs) -> Result<Self, Failure> {
        Self::with_flags(args, kafka, &[])
    }

    /// For a command that has no chain.
    pub fn of_keys(keys: &KeyArgs) -> Result<Self, Failure> {
        Self::new(&JobArgs { keys: keys.clone(), ..JobArgs::default() }, &KafkaArgs::default())
    }

    /// `flags` are the keys that a command's own flags stand for, each with its value if the flag was given.
    pub fn with_flags(args: &JobArgs, kafka: &KafkaArgs, flags: &[(&str, Option<&str>)]) -> Result<Self, Failure> {
        let mut keys = Keys::default();
        for path in &args.keys.config {
            let pairs = formats::parse(&text_file::read(path, &Limits::default())?)
                .map_err(|why| Failure::Unable(format!("{}: {why}", path.display())))?;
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
            // The text is not repeated: it may be a secret whose key was forgotten.
            let (key, value) = pair.split_once('=').ok_or_else(|| Failure::Unable("--set takes KEY=VALUE".into()))?;
            keys.set(key.trim(), value);
        }
        if args.flatten {
            keys.append_step("flatten", &[("type", "Flatten$Value")]);
        }
        if let Some(schema) = &args.conform {
            let option = if schema == "latest" { "schema.version" } else { "schema.file" };
            keys.append_step("conform", &[("type", "Conform$Value"), (option, schema)]);
        }
        if let Some(namespace) = &args.namespace {
            keys.append_step("namespace", &[("type", "SetSchemaMetadata$Value"), ("schema.namespace", namespace)]);
        }
        let Keys { mut values, origins } = keys;
        let machine = ThisMachine(Secrets::take_from(&mut values));
        let mut job = Job::new(values, &machine).map_err(|error| origins.failure(error.into()))?;
        job.suggest_flags(repeat::flags_to_repeat(&args.keys, kafka));
        job.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { job, origins })
    }

    /// An error about a key names the file that the key is in.
    pub fn failure(&self, error: Error) -> Failure {
        self.origins.failure(error)
    }
}

impl Origins {
    fn failure(&self, error: Error) -> Failure {
        match &error {
            Error::Config(config) => {
                self.0.get(config.key()).map(|file| Failure::Unable(format!("{}: {error}", file.display())))
            }
            _ => None,
        }
        .unwrap_or_else(|| error.into())
    }
}

#[derive(Default)]
struct Keys {
    values: BTreeMap<String, String>,
    origins: Origins,
}

impl Keys {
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
            value.iter().for_each(|value| self.set(key, value));
        }
    }

    /// `--set` can give the step further options, so its alias changes only if a step has it already.
    fn append_step(&mut self, alias: &str, options: &[(&str, &str)]) {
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
