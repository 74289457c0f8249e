//! `Conform` beside Java: its resolving reader, and the classes that it generates.

use std::collections::BTreeMap;
use std::process::Command;

use reschema_schema_model::Schema;
use reschema_testkit::{bytes, evolved_pair, path, strip_logical_types};
use reschema_transform::{Chain, Input, Part, Record};
use reschema_wire::SchemaId;
use serde_json::{Value, json};

use crate::support::{SERVICES, Stage, ask_java, class_path, job_file, succeed};

/// Java's generic reader knows no logical types. Where they change, it keeps a number and `Conform` keeps its meaning.
#[test]
fn on_random_compatible_pairs_the_bytes_are_those_of_javas_resolving_reader() {
    let is_valid = |text: &String| Schema::parse(text).is_ok_and(|schema| schema.flaws().is_empty());
    let plain_pair = |seed| {
        evolved_pair(seed).map(|mut schema| {
            strip_logical_types(&mut schema);
            schema.to_string()
        })
    };
    // Java passes over the aliases of a record's fields if the record has another name, and `Conform` follows them.
    let hides_alias = |[writer, reader]: &[String; 2]| {
        let is_renamed = |text: &String| text.contains("moved") || text.contains(r#""name":"N"#);
        reader.contains(r#""aliases":["f"#) && (is_renamed(writer) || is_renamed(reader))
    };
    let pairs: Vec<_> = (0..3000)
        .map(plain_pair)
        .filter(|pair| pair.iter().all(is_valid) && pair[0] != pair[1] && !hides_alias(pair))
        .collect();
    let answers =
        ask_java(pairs.iter().map(|[writer, reader]| json!({ "ask": "resolve", "writer": writer, "reader": reader })));
    let mut compared = 0;
    for ([writer, reader], examples) in pairs.iter().zip(&answers) {
        let keys = [("", "c"), (".c.type", "Conform$Value"), (".c.schema.text", reader), (".c.drop", "*")];
        let chain = Chain::from_config(keys.map(|(key, value)| (format!("transforms{key}"), value))).unwrap();
        let mut plan = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(writer).unwrap()));
        for example in examples.as_array().unwrap() {
            let ([before, after], mut ours) = ([0, 1].map(|at| bytes(example[at].as_str().unwrap())), Vec::new());
            let written = plan
                .apply(Record::new(None, Some(&before)))
                .and_then(|outcome| outcome.unwrap().write(Part::Value, &mut ours));
            assert!(written.is_ok() && ours == after, "{written:?} for {example}: {ours:02x?}\n{writer}\n{reader}");
        }
        compared += usize::from(examples != &json!([]));
    }
    assert!(compared > 1000, "only {compared} pairs were compatible");
}

/// A table of the captures, and the schema that serves all its versions from both connectors.
struct Table {
    name: &'static str,
    class: &'static str,
    /// For each output field that has another name in the input, the names that it has there.
    renames: &'static [(&'static str, &'static str)],
    drop: &'static str,
    more: &'static str,
}

const TABLES: [Table; 7] = [
    Table {
        name: "orders",
        class: "Order",
        renames: &[("order_id", "id"), ("delivery.date", "delivery_date"), ("delivery.slot", "delivery_slot")],
        drop: "fx_rate,note,drop_off",
        more: " value.tenant=eu symbols.status=new:NEW,paid:PAID,shipped:SHIPPED,cancelled:CANCELLED",
    },
    Table {
        name: "customers",
        class: "Customer",
        renames: &[
            ("contact.name", "full_name"),
            ("contact.email", "email"),
            ("contact.fax", "fax"),
            ("preferences", "prefs"),
            ("longitude", "home.x"),
            ("latitude", "home.y"),
        ],
        drop: "home.wkb,home.srid",
        more: " symbols.tier=standard:STANDARD,silver:SILVER,gold:GOLD",
    },
    Table { name: "products", class: "Product", renames: &[("name", "title")], drop: "attrs,warranty", more: "" },
    Table {
        name: "OrderItems",
        class: "OrderItem",
        renames: &[
            ("key.order_id", "OrderId"),
            ("key.line", "LineNo"),
            ("sku", "Sku"),
            ("quantity", "Quantity"),
            ("unit_price", "UnitPrice"),
            ("gift_wrap", "GiftWrap"),
            ("engraving", "Engraving"),
        ],
        drop: "",
        more: "",
    },
    Table { name: "page_views", class: "PageView", renames: &[("referrer", "came_from")], drop: "dwell", more: "" },
    Table {
        name: "order_summary",
        class: "OrderSummary",
        renames: &[("customer", "full_name"), ("lines.count", "line_count"), ("lines.sum", "line_sum")],
        drop: "",
        more: "",
    },
    Table {
        name: "transaction",
        class: "Transaction",
        renames: &[
            ("tables[].name", "data_collections[].data_collection"),
            ("tables[].events", "data_collections[].event_count"),
        ],
        drop: "",
        more: "",
    },
];

type Leaves = BTreeMap<String, String>;

impl Table {
    fn schema_file(&self) -> String {
        let folder = if self.class == "Order" { "examples/schemas" } else { "integration-tests/schemas" };
        path(folder).join(format!("{}.avsc", self.class)).display().to_string()
    }

    fn job(&self) -> String {
        let renames: String = self.renames.iter().map(|(new, old)| format!(" from.{new}={old}")).collect();
        let conform =
            format!("Conform$Value schema.file={}{renames} drop={}{}", self.schema_file(), self.drop, self.more);
        job_file(&["ExtractNewRecordState delete.tombstone.handling.mode=drop", &conform])
    }

    /// The leaves that a row should have in the output, from those that it has in the input.
    fn expected(&self, input: Leaves) -> Leaves {
        let is_event = input.contains_key("op");
        let mut expected = Leaves::new();
        for (path, value) in input {
            let Some(path) = path.strip_prefix(if is_event { "after." } else { "" }) else { continue };
            if self.drop.split(',').any(|dropped| path == dropped || path.starts_with(&format!("{dropped}."))) {
                continue;
            }
            let index: String = path.chars().filter(char::is_ascii_digit).collect();
            let with_index = |path: &str| path.replace("[]", &format!("[{index}]"));
            let renamed = self.renames.iter().find(|(_, old)| with_index(old) == path).map(|(new, _)| with_index(new));
            let is_symbol = self.more.contains(&format!("symbols.{path}="));
            expected.insert(renamed.unwrap_or(path.to_owned()), if is_symbol { value.to_uppercase() } else { value });
        }
        match self.class {
            "Order" => drop(expected.insert("tenant".into(), "eu".into())),
            "Customer" => drop(expected.entry("points".into()).or_insert("0".into())),
            _ => {}
        }
        expected
    }
}

#[test]
fn every_version_of_the_captures_is_read_by_a_class_that_java_generated() {
    let stage = Stage::new();
    let topics: Vec<_> = ["shop-jdbc", "shop-debezium"].iter().flat_map(|capture| stage.load(capture, "cf.")).collect();
    let (files, classes): (Vec<_>, _) = (TABLES.iter().map(Table::schema_file).collect(), stage.folder.path("java"));
    let sources = ask_java([json!({ "ask": "generate", "files": files, "into": classes })]).remove(0);
    let sources = sources.as_array().unwrap().iter().map(|source| source.as_str().unwrap());
    succeed(Command::new("javac").args(["-proc:none", "-cp", &class_path(&SERVICES)]).args(sources));

    let mut questions = Vec::new();
    let mut tables = Vec::new();
    let mut schemas = BTreeMap::new();
    for table in &TABLES {
        let own: Vec<_> = topics.iter().map(String::as_str).filter(|topic| topic.ends_with(table.name)).collect();
        stage.folder.write("job", table.job());
        let job = format!("-c job --name cf-{} --topics {} --to team.${{topic}}", table.name, own.join(","));
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
        stage.run(&format!("verify {job}")).expect(0, &["matched"]);
        for topic in own {
            let given = Schema::parse(&std::fs::read_to_string(table.schema_file()).unwrap()).unwrap();
            let history = stage.history(&format!("team.{topic}-value"));
            assert_eq!(history.iter().map(|text| Schema::parse(text).unwrap()).collect::<Vec<_>>(), [given]);
            let inputs = stage.read(topic);
            for output in stage.read(&format!("team.{topic}")) {
                let source = String::from_utf8(output.headers.last().unwrap().1.clone().unwrap()).unwrap();
                let offset: usize = source.rsplit(':').next().unwrap().parse().unwrap();
                let input = inputs.iter().filter(|input| input.partition == output.partition).nth(offset).unwrap();
                let before = input.value.as_ref().unwrap();
                let after = output.value.unwrap();
                let id = SchemaId::Id(i32::from_be_bytes(before[1..5].try_into().unwrap()));
                let schema = schemas.entry(id).or_insert_with(|| stage.registry.schema(id).unwrap().unwrap().text);
                let class = format!("com.shop.{}", table.class);
                questions.push(json!({ "ask": "meanings", "schema": schema, "hex": hex::encode(&before[5..]) }));
                questions.push(
                    json!({ "ask": "read-class", "folder": classes, "class": class, "hex": hex::encode(&after[5..]) }),
                );
                tables.push(table);
            }
        }
    }
    assert_eq!((schemas.len(), tables.len()), (27, 722));
    let leaves = |answer: &Value| serde_json::from_value::<Leaves>(answer.clone()).unwrap();
    for (answers, table) in ask_java(questions).chunks(2).zip(tables) {
        assert_eq!(leaves(&answers[1]), table.expected(leaves(&answers[0])));
    }
}
