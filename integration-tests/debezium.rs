//! Debezium's transforms beside its own jars, on change events in `JsonConverter`'s envelope. The bytes must be the same.

use serde_json::{Value, json};

use crate::support::worker::{
    Case, Comparison, JSON_CONVERTER, Parts, STRING_CONVERTER, assert_agreement, compare, written_by_connect,
};

const TOPIC: &str = "db-1.public.orders_2";
const ENVELOPES: [(&str, &str); 2] = [("key.converter", JSON_CONVERTER), ("value.converter", JSON_CONVERTER)];

fn field(name: &str, ty: &str, logical: &str) -> Value {
    let mut field = json!({ "field": name, "type": ty, "optional": true });
    if !logical.is_empty() {
        field["name"] =
            if logical.contains('.') { logical.into() } else { format!("io.debezium.time.{logical}").into() };
        field["version"] = 1.into();
    }
    field
}

/// For each row an insert, an update and a delete, and then a tombstone and a heartbeat, as Connect writes them.
fn events(columns: &[Value], rows: &[Value]) -> Vec<Parts> {
    let row = |name: &str| json!({ "field": name, "type": "struct", "optional": true, "name": format!("{TOPIC}.Value"), "fields": columns });
    let source = [
        field("connector", "string", ""),
        field("ts_ms", "int64", ""),
        field("ts_us", "int64", ""),
        field("table", "string", ""),
    ];
    let source = json!({ "field": "source", "type": "struct", "name": "io.debezium.connector.postgresql.Source", "fields": source });
    let fields =
        [row("before"), row("after"), source, json!({ "field": "op", "type": "string" }), field("ts_ms", "int64", "")];
    let schema = json!({ "type": "struct", "name": format!("{TOPIC}.Envelope"), "version": 2, "fields": fields });
    let key_schema =
        json!({ "type": "struct", "name": format!("{TOPIC}.Key"), "fields": [{ "field": "id", "type": "int32" }] });
    let envelope =
        |schema: &Value, payload: Value| Some(json!({ "schema": schema, "payload": payload }).to_string().into_bytes());
    let key = envelope(&key_schema, json!({ "id": 7 }));
    let mut records = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        for (op, before, after) in [("c", &Value::Null, row), ("u", row, row), ("d", row, &Value::Null)] {
            let table = ["orders", "other"][index % 2];
            let source = json!({ "connector": "postgresql", "ts_ms": 1_711_848_600_000_i64, "ts_us": 1_700_000_000_000_001_i64, "table": table });
            let event =
                json!({ "before": before, "after": after, "source": source, "op": op, "ts_ms": 1_700_000_000_999_i64 });
            records.push([if index == 1 { None } else { key.clone() }, envelope(&schema, event)]);
        }
    }
    let heartbeat = json!({ "type": "struct", "name": "io.debezium.connector.common.Heartbeat", "fields": [field("ts_ms", "int64", "")] });
    records.extend([[key.clone(), None], [key, envelope(&heartbeat, json!({ "ts_ms": 1 }))]]);
    written_by_connect(&[Case::new(&[""; 0], &ENVELOPES, records)]).remove(0)
}

fn case(class: &str, options: &str, keys: &[(&str, &str)], records: &[Parts]) -> Case {
    let step = format!("io.debezium.transforms.{class} {options}");
    Case { topic: TOPIC.into(), ..Case::new(&[step.trim()], keys, records.to_vec()) }
}

#[test]
fn unwrapping_an_envelope_with_its_schema_agrees_with_debezium() {
    let records =
        events(&[field("id", "int32", ""), field("at", "int64", "MicroTimestamp")], &[json!({ "id": 1, "at": 5 })]);
    let mut cases = Vec::new();
    for mode in ["drop", "tombstone", "rewrite", "rewrite-with-tombstone"] {
        for additions in ["", "add.fields=op,table,source.ts_ms add.headers=op"] {
            cases.push(case(
                "ExtractNewRecordState",
                &format!("delete.tombstone.handling.mode={mode} {additions}"),
                &ENVELOPES,
                &records,
            ));
        }
    }
    assert_agreement(&compare(&cases), 40, |_| false);
}

#[test]
fn the_table_router_agrees_with_debezium() {
    let records = events(&[field("id", "int32", "")], &[json!({ "id": 1 }), json!({ "id": 2 })]);
    let mut cases = Vec::new();
    for class in ["ByLogicalTableRouter", "ToLogicalTopicRouter"] {
        for options in [
            "",
            "key.enforce.uniqueness=false",
            "key.field.name=shard key.field.regex=.*_(\\d+) key.field.replacement=$1",
            "key.field.regex=nothing key.field.replacement=x",
            "schema.name.adjustment.mode=avro",
            "schema.name.adjustment.mode=avro_unicode",
            "topic.regex=(other)",
        ] {
            cases.push(case(
                class,
                &format!("topic.regex=(.*)_\\d+ topic.replacement=$1_all {options}"),
                &ENVELOPES,
                &records,
            ));
        }
    }
    assert_agreement(&compare(&cases), 112, |_| false);
}

#[test]
fn the_outbox_router_agrees_with_debezium() {
    let mut columns = ["id", "aggregatetype", "aggregateid", "type"].map(|name| field(name, "string", "")).to_vec();
    columns.extend([
        field("payload", "string", "io.debezium.data.Json"),
        field("at", "int64", "MicroTimestamp"),
        field("n", "int32", ""),
    ]);
    let rows = [
        json!({ "id": "e1", "aggregatetype": "order", "aggregateid": "7", "type": "Made", "payload": "{\"a\": \"é\"}", "at": 1_600_000_000_123_456_i64, "n": 3 }),
        json!({ "id": "e2", "aggregatetype": "Customer", "aggregateid": "8", "payload": " " }),
        json!({ "id": "e3", "aggregatetype": "order", "type": "Gone" }),
    ];
    let records = events(&columns, &rows);
    // The heartbeat would be written with the converter of the events.
    let records = &records[..records.len() - 1];
    let as_text = [
        ("connector.converter", JSON_CONVERTER),
        ("value.format", "json-envelope"),
        ("key.converter", STRING_CONVERTER),
        ("value.converter", STRING_CONVERTER),
    ];
    let mut cases = Vec::new();
    for keys in [&ENVELOPES[..], &as_text] {
        for options in [
            "",
            "route.topic.replacement=${routedByValue}.events table.fields.additional.placement=type:header:eventType,n:header",
            "table.fields.additional.placement=type:envelope:eventType,n:envelope,id:header:again",
            "table.fields.additional.placement=nothing:header",
            "table.fields.additional.placement=nothing:envelope table.field.additional.missing=ignore",
            "route.tombstone.on.empty.payload=true table.field.event.timestamp=at",
            "route.topic.regex=o(.*) route.topic.replacement=x$1 table.op.invalid.behavior=fatal",
            "route.by.field=id table.field.event.key=n table.field.event.payload=type table.field.event.id=n",
            "table.field.event.timestamp=n",
            "table.field.event.payload=nothing",
        ] {
            // Debezium keeps the first schema that it makes, with the first topic in its name.
            cases.extend(
                records.iter().map(|record| case("outbox.EventRouter", options, keys, std::slice::from_ref(record))),
            );
        }
    }
    // A column without a unit is refused whether or not it is null.
    let is_deliberate =
        |comparison: &Comparison| comparison.ours.as_ref().is_err_and(|error| error.contains("its unit is not known"));
    assert_agreement(&compare(&cases), 160, is_deliberate);
}

#[test]
fn the_timezone_converter_agrees_with_debezium() {
    let columns = [
        field("zoned", "string", "ZonedTimestamp"),
        field("clock", "string", "ZonedTime"),
        field("millis", "int64", "Timestamp"),
        field("micros", "int64", "MicroTimestamp"),
        field("nanos", "int64", "NanoTimestamp"),
        field("connect", "int64", "org.apache.kafka.connect.data.Timestamp"),
        field("day", "int32", "Date"),
        field("plain", "int64", ""),
    ];
    // Among them are the hour that Berlin skips, the one that it repeats, and a time before its zone had whole minutes.
    let times = [
        (1_711_852_200_i64, "2024-03-31T02:30:00Z", "23:15:00.5+01:00"),
        (1_729_996_200, "2024-10-27T02:30:00.120000-07:00", "00:00:00Z"),
        (-3_000_000_001, "1874-12-07T18:39:59.000000001+05:30", "11:00:00.123456-11:30"),
    ];
    let row = |(seconds, zoned, clock): (i64, &str, &str)| {
        let millis = seconds * 1000 + 7;
        json!({ "zoned": zoned, "clock": clock, "millis": millis, "micros": millis * 1000 + 1, "nanos": millis * 1_000_000 + 1, "connect": millis, "day": 5, "plain": 5 })
    };
    let records = events(&columns, &[times.map(row).to_vec(), vec![json!({})]].concat());
    let mut cases = Vec::new();
    for zone in ["+05:30", "-00:30", "UTC", "Europe/Berlin", "America/Los_Angeles"] {
        for lists in [
            "",
            "include.list=source:orders",
            "include.list=source:orders:zoned,orders:after.micros,other:source.ts_ms",
            "include.list=orders:millis,orders:source.ts_us",
            "exclude.list=source:orders",
            "exclude.list=source:other:zoned,other:source.ts_ms",
            "include.list=topic:db.orders:nanos,orders:micros",
            "exclude.list=topic:db.orders:before.clock",
        ] {
            let case = case("TimezoneConverter", &format!("converted.timezone={zone} {lists}"), &ENVELOPES, &records);
            cases.push(Case { topic: "db.orders".into(), ..case });
        }
    }
    assert_agreement(&compare(&cases), 560, |_| false);
}
