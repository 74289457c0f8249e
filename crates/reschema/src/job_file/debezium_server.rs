//! Debezium Server has Connect's keys under `debezium.`, and names converters by their formats.

const FORMATS: [(&str, &str); 5] = [
    ("json", "JsonConverter"),
    ("avro", "AvroConverter"),
    ("protobuf", "ProtobufConverter"),
    ("binary", "ByteArrayConverter"),
    ("simplestring", "StringConverter"),
];

/// Renames Debezium Server's keys to Connect's. A key that has no counterpart in Connect stays as it is.
pub(super) fn translate(pairs: Vec<(String, String)>) -> Result<Vec<(String, String)>, String> {
    refuse_other_spellings(&pairs)?;
    let is_about_records =
        |key: &str| key.starts_with("debezium.") && [".transforms", ".format."].iter().any(|infix| key.contains(infix));
    let has_default_format = pairs.iter().any(|(key, _)| is_about_records(key));
    let mut translated = Vec::new();
    let mut for_both_parts = Vec::new();
    for (key, value) in pairs {
        let Some(rest) = key.strip_prefix("debezium.") else {
            translated.push((key, value));
            continue;
        };
        // Quarkus fills in `${…}` itself, unless the dollar is doubled or has a backslash.
        let value = value.replace("$${", "${").replace("\\${", "${");
        let name = rest.strip_prefix("source.").unwrap_or(rest);
        let (family, option) = name.split_at(name.find('.').unwrap_or(name.len()));
        let (part, of_part) = option.split_at(option.match_indices('.').nth(1).map_or(option.len(), |(at, _)| at));
        match (family, part, of_part) {
            ("transforms" | "predicates", ..) | ("key" | "value", ".converter", _) | ("connector", ".class", "") => {
                translated.push((name.to_owned(), value));
            }
            ("format", ".key" | ".value", "") => {
                let class = FORMATS.iter().find(|(format, _)| format.eq_ignore_ascii_case(value.trim()));
                translated
                    .push((format!("{}.converter", &part[1..]), class.map_or(value, |(_, class)| (*class).into())));
            }
            ("format", ".key" | ".value", _) => translated.push((format!("{}.converter{of_part}", &part[1..]), value)),
            ("format", ".schemas" | ".decimal", _) => for_both_parts.push((option.to_owned(), value)),
            _ => translated.push((key, value)),
        }
    }
    if has_default_format {
        for_both_parts.push((String::new(), "JsonConverter".to_owned()));
    }
    for (option, value) in for_both_parts {
        for key in ["key", "value"].map(|part| format!("{part}.converter{option}")) {
            if translated.iter().all(|(own, _)| *own != key) {
                translated.push((key, value.clone()));
            }
        }
    }
    Ok(translated)
}

/// Quarkus also takes a key with a profile before it, or as a variable of the environment. Such keys are
/// refused, as they would otherwise be ignored and no transform would run.
fn refuse_other_spellings(pairs: &[(String, String)]) -> Result<(), String> {
    let is_other = |key: &str| {
        key.starts_with('%') && key.ends_with(".debezium.transforms") || key.eq_ignore_ascii_case("DEBEZIUM_TRANSFORMS")
    };
    match pairs.iter().find(|(key, _)| is_other(key)) {
        Some((key, _)) => Err(format!(
            "{key}: this spelling is not supported; write debezium.transforms, and spell the transforms' other \
                 keys the same way"
        )),
        None => Ok(()),
    }
}
