//! What a registry with `normalize=true` stores in place of the text that was posted.

use serde_json::Value;

pub(super) fn normalize(schema: &str, schema_type: Option<&str>) -> String {
    if schema_type == Some("PROTOBUF") {
        return fold_map_entries(schema);
    }
    let Ok(mut json) = serde_json::from_str::<Value>(schema) else { return schema.to_owned() };
    json.sort_all_objects();
    json.to_string()
}

/// Removes each message that only spells out a map's entry, and makes the field that used it a `map`. The
/// text must be laid out as Confluent prints it, with one declaration on each line.
fn fold_map_entries(schema: &str) -> String {
    let mut lines: Vec<String> = schema.lines().map(str::to_owned).collect();
    let word = |line: &str, index: usize| line.split_whitespace().nth(index).unwrap_or_default().to_owned();
    while let Some(option) = lines.iter().position(|line| line.trim() == "option map_entry = true;") {
        let start = lines[..option].iter().rposition(|line| word(line, 0) == "message").unwrap_or(option);
        let end = (option..lines.len()).find(|index| lines[*index].trim() == "}").unwrap_or(option);
        let entry: Vec<_> = lines.drain(start..=end).collect();
        let type_of = |field: &str| entry.iter().find(|line| word(line, 1) == field).map(|line| word(line, 0));
        let map = format!("map<{}, {}>", type_of("key").unwrap_or_default(), type_of("value").unwrap_or_default());
        for line in &mut lines {
            if word(line, 0) == "repeated" && word(line, 1).ends_with(&word(&entry[0], 1)) {
                *line = line.replace(&format!("repeated {}", word(line, 1)), &map);
            }
        }
    }
    lines.join("\n") + "\n"
}
