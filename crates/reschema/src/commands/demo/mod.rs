//! `reschema demo`. Everything that it shows is read back from the servers, as a consumer would read it.

mod proxy;

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use apache_avro::types::Value;
use console::style;
use reschema_pipeline::run::{RunOptions, Summary, run};
use reschema_sandbox::{Broker, Capture, RegistryServer};
use reschema_schema_model::Schema;
use reschema_schema_model::graph::Json;
use reschema_transform::Part;
use reschema_transform::internal::readable;
use reschema_wire::{Frame, Registry};
use schema_registry_converter::blocking::avro::AvroDecoder;
use schema_registry_converter::blocking::schema_registry::SrSettings;

use crate::args::{JobArgs, KafkaArgs, KeyArgs};
use crate::error::CommandError;
use crate::job_file::LoadedJob;
use crate::signals::stop_flag;
use crate::terminal::{print, table};

const CHANGES: &str = "shop.public.customers";
/// The fields of a change event that fit on the screen.
const SHOWN: [&str; 6] = ["before", "after.id", "after.full_name", "after.tier", "source.table", "op"];
const PRODUCTS: &str = "shop-products";
/// The options of the `Conform` transform that converts products to the schema in `Product.avsc`.
const PRODUCT_RULES: [&str; 3] = ["from.name=title", "value.currency=EUR", "drop=*"];
/// The fields of a product that are shown, each with its name before and after.
const PRODUCT_FIELDS: [[&str; 2]; 4] = [["sku", "sku"], ["title", "name"], ["price", "price"], ["", "currency"]];

#[derive(clap::Args)]
pub struct Args {
    /// Keep the broker and the registry running until Ctrl-C, and print commands to try
    #[arg(long)]
    keep: bool,
}

pub fn main(args: &Args) -> Result<(), CommandError> {
    let broker = Broker::start()?;
    let server = RegistryServer::start()?;
    let capture = Capture::demo()?;
    broker.load(&capture)?;
    server.load(&capture)?;
    let servers = broker.bootstrap_servers();
    let url = server.url();
    print("Running four jobs on an in-process Kafka and schema registry, with topics recorded from Kafka Connect.")?;

    let job = |name: &str, regex: &str, job: JobArgs| {
        let [bootstrap_server, registry, name, topics_regex, to] =
            [&*servers, &url, name, regex, &format!("{name}.${{topic}}")].map(|flag| Some(flag.to_owned()));
        let loaded =
            LoadedJob::new(&job, &KafkaArgs { bootstrap_server, registry, name, topics: None, topics_regex, to })?;
        let mut summary = run(
            &loaded.job,
            &RunOptions {
                until_end: true,
                stop: &AtomicBool::new(false),
                monitor: &Default::default(),
                progress: &|_, _| {},
            },
        )?;
        summary.failure.take().map_or(Ok(summary), |error| Err(CommandError::from(error)))
    };
    // The jobs run in parallel, as the mock broker makes each new group wait three seconds.
    let (tables, changes, products) = std::thread::scope(|scope| {
        let tables = scope
            .spawn(|| job("fixed", "shop-.*", JobArgs { namespace: Some("com.shop".into()), ..JobArgs::default() }));
        let products = scope.spawn(|| job("team", PRODUCTS, conform_products()));
        let changes = job("flat", CHANGES, JobArgs { flatten: true, ..JobArgs::default() });
        let [tables, products] =
            [tables, products].map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        (tables, changes, products)
    });

    let registry = Registry::builder(&url).build()?;
    heading(
        "1. JDBC tables gain a namespace",
        "run --topics-regex 'shop-.*' --namespace com.shop --to 'fixed.${topic}'",
    )?;
    print(subjects(&registry, &tables?)?)?;
    heading(
        "2. Debezium's change events are flattened",
        &format!("run --topics {CHANGES} --flatten --to 'flat.${{topic}}'"),
    )?;
    print(subjects(&registry, &changes?)?)?;
    print(change_event(&broker, &url)?)?;
    let rules = PRODUCT_RULES.map(|rule| format!(" \\\n     --set 'transforms.conform.{rule}'")).concat();
    heading(
        "3. Every version of a table is converted to the team's own schema",
        &format!("run --topics {PRODUCTS} --conform Product.avsc --to 'team.${{topic}}'{rules}"),
    )?;
    print(subjects(&registry, &products?)?)?;
    print(product(&broker, &registry)?)?;
    heading("4. A proxy gives the JDBC tables a namespace, without copying a record", proxy::COMMAND)?;
    print(proxy::records(&broker, &url)?)?;
    if args.keep {
        keep(&servers, &url)
    } else {
        print("\nTo try your own commands on these servers: reschema demo --keep")
    }
}

/// The same job as `--conform Product.avsc` gives, but with the schema built into the binary.
fn conform_products() -> JobArgs {
    let schema = format!("schema.text={}", include_str!("Product.avsc"));
    let options = ["type=Conform$Value", &schema].into_iter().chain(PRODUCT_RULES);
    let set = options.map(|option| format!("transforms.conform.{option}")).chain(["transforms=conform".to_owned()]);
    JobArgs { keys: KeyArgs { set: set.collect(), ..KeyArgs::default() }, ..JobArgs::default() }
}

fn heading(title: &str, command: &str) -> Result<(), CommandError> {
    print(format_args!("\n{}\n   reschema {command}\n", style(title).bold()))
}

fn subjects(registry: &Registry, summary: &Summary) -> Result<String, CommandError> {
    let describe = |subject: &str| -> Result<[String; 2], CommandError> {
        let versions =
            registry.versions(subject)?.into_iter().filter_map(|number| registry.version(subject, number).transpose());
        let versions = versions.collect::<Result<Vec<_>, _>>()?;
        let latest = versions.last().and_then(|version| Schema::parse(&version.schema.text).ok());
        let ids: Vec<_> = versions.iter().map(|version| version.id.to_string()).collect();
        Ok([latest.as_ref().and_then(Schema::name).map(ToString::to_string).unwrap_or_default(), ids.join(",")])
    };
    let mut rows = Vec::new();
    for (topic, targets) in &summary.targets {
        for subject in targets.iter().map(|target| format!("{target}-value")) {
            let [old_name, old_ids] = describe(&format!("{topic}-value"))?;
            let [new_name, new_ids] = describe(&subject)?;
            let name = if old_name == new_name { "unchanged".to_owned() } else { format!("{old_name} -> {new_name}") };
            rows.push([subject, name, format!("{old_ids} -> {new_ids}"), summary.tallies[topic].written.to_string()]);
        }
    }
    Ok(table("   ", ["new subject", "record name", "schema ids", "records"], rows))
}

/// One event before and after: the first with an explicit null where the schema has a default.
fn change_event(broker: &Broker, url: &str) -> Result<String, CommandError> {
    let decoder = AvroDecoder::new(SrSettings::new(url.to_owned()));
    let decode = |bytes: &Option<Vec<u8>>| {
        let decoded = decoder.decode(bytes.as_deref()).map(|decoded| decoded.value);
        decoded.map_err(|error| CommandError::CouldNotRun(format!("could not read a record back: {error}")))
    };
    for partition in 0..Capture::PARTITIONS {
        for (before, after) in
            broker.values(CHANGES, partition)?.iter().zip(&broker.values(&format!("flat.{CHANGES}"), partition)?)
        {
            let before = decode(before)?;
            let after = decode(after)?;
            if find(&before, "after.tier") != Some(&Value::Null) || find(&before, "before") != Some(&Value::Null) {
                continue;
            }
            let row = |path: &str| {
                let flat = if path == "before" { "before_id".to_owned() } else { path.replace('.', "_") };
                let note = if path == "after.tier" { "stays null; Connect writes the column's default" } else { "" };
                [
                    format!("{path} = {}", show(find(&before, path))),
                    format!("{flat} = {}", show(find(&after, &flat))),
                    note.to_owned(),
                ]
            };
            return Ok(format!("\n{}", table("   ", ["one event, before", "after", ""], SHOWN.map(row))));
        }
    }
    Err(CommandError::CouldNotRun("the flattened events could not be read back".into()))
}

/// One product before and after. It uses our own decoder, as `schema_registry_converter` refuses the
/// connector's decimals.
fn product(broker: &Broker, registry: &Registry) -> Result<String, CommandError> {
    let last = |topic: &str| {
        let value = broker.values(topic, 0)?.into_iter().flatten().next_back().unwrap_or_default();
        let unreadable = || CommandError::CouldNotRun(format!("the records of {topic} could not be read back"));
        let frame = Frame::read(Part::Value, &value, &[]).map_err(|_| unreadable())?;
        let schema =
            registry.schema(frame.id)?.and_then(|schema| Schema::parse(&schema.text).ok()).ok_or_else(unreadable)?;
        Ok::<_, CommandError>(readable::avro(&schema, frame.body))
    };
    let before = last(PRODUCTS)?;
    let after = last(&format!("team.{PRODUCTS}"))?;
    let cell = |record: &Json, name: &str| record.get(name).map_or(String::new(), |value| format!("{name} = {value}"));
    let rows = PRODUCT_FIELDS.map(|[old, new]| [cell(&before, old), cell(&after, new)]);
    Ok(format!("\n{}", table("   ", ["one row, before", "after"], rows)))
}

fn find<'a>(record: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(record, |value, segment| {
        let Value::Record(fields) = value else { return None };
        let (_, found) = fields.iter().find(|(name, _)| name == segment)?;
        Some(if let Value::Union(_, branch) = found { &**branch } else { found })
    })
}

fn show(value: Option<&Value>) -> String {
    value
        .and_then(|value| serde_json::Value::try_from(value.clone()).ok())
        .map_or("(missing)".to_owned(), |json| json.to_string())
}

fn keep(servers: &str, url: &str) -> Result<(), CommandError> {
    let stop = stop_flag()?;
    let job = format!(
        "--bootstrap-server {servers} --registry {url} \\\n    \
         --topics-regex 'shop-.*' --namespace com.example --to 'mine.${{topic}}'"
    );
    print(format_args!(
        "\nBoth servers stay up until Ctrl-C. In another terminal:\n\n  \
         reschema plan {job}\n  \
         reschema run {job} --name mine --until-end\n  \
         curl {url}/subjects"
    ))?;
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
