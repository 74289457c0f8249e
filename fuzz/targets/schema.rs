//! A schema that parses prints as a fixed point, and so does what a chain makes of it.
#![no_main]

use std::sync::LazyLock;

use reschema_schema_model::Schema;
use reschema_transform::{Chain, Input, Part};

static CHAIN: LazyLock<Chain> = LazyLock::new(|| {
    let steps =
        ["SanitizeNames$Value", "RepairSchema$Value", "Flatten$Value", "SetSchemaMetadata$Value schema.namespace=n"];
    Chain::from_config(reschema_testkit::chain(&steps)).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(schema) = Schema::parse(text) else { return };
    let outcomes = CHAIN.plan("t", Input::Bytes, Input::Avro(schema.clone())).outcomes(&Part::BOTH).unwrap_or_default();
    for schema in outcomes.iter().filter_map(|outcome| outcome.schema(Part::Value)).chain([&schema]) {
        let printed = schema.to_string();
        assert_eq!(Schema::parse(&printed).unwrap().to_string(), printed);
        schema.flaws();
    }
});
