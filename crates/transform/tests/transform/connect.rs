//! What Kafka Connect answered for the same records.

use reschema_testkit::json_lines;

use super::*;

#[test]
fn topics_headers_fields_and_values_match_connect() {
    let cases = json_lines("vectors/connect.jsonl");
    assert_eq!(cases.len(), 186);
    for case in &cases {
        let config = case["config"].as_object().unwrap().iter().map(|(key, value)| (key, value.as_str().unwrap()));
        let input = |schema: &Value| {
            if schema.is_null() { Input::Bytes } else { Input::Avro(Schema::parse(&schema.to_string()).unwrap()) }
        };
        let mut plan = Chain::from_config(config).unwrap().plan(
            case["topic"].as_str().unwrap(),
            input(&case["key_schema"]),
            input(&case["value_schema"]),
        );
        for (input, expected) in
            case["input"].as_array().unwrap().iter().zip(case["connect"]["output"].as_array().unwrap())
        {
            let [key, value] = ["key", "value"].map(|part| input[part].as_str().map(bytes));
            let headers = input["headers"].as_array().unwrap().iter();
            let headers: Vec<_> =
                headers.map(|header| (header[0].as_str().unwrap(), header[1].as_str().map(str::as_bytes))).collect();
            let record = Record::new(key.as_deref(), value.as_deref())
                .with_headers(&headers)
                .with_timestamp(input["timestamp"].as_i64());
            let ours = shown(
                &mut plan,
                record.with_position(input["partition"].as_i64().unwrap() as i32, input["offset"].as_i64().unwrap()),
            );
            match (expected["error"].as_str(), ours) {
                (Some("NumberFormatException" | "ParseException"), ours) => {
                    assert!(ours.unwrap_err().to_string().contains("`v`"), "{}", case["name"])
                }
                // Connect throws on a tombstone, and on a path through a null record; we give null.
                (Some(_), ours) => assert_eq!(ours.unwrap()["value"], Value::Null, "{}", case["name"]),
                (None, ours) => {
                    // As text, so that the order of fields counts.
                    let text =
                        |record: &Value| ["topic", "key", "value", "headers"].map(|member| record[member].to_string());
                    assert_eq!(text(&ours.unwrap()), text(expected), "{}", case["name"]);
                }
            }
        }
    }
}
