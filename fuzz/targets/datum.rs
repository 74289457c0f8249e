//! Any bytes under a generated schema, and as JSON. What a program writes must fit the schema that it states.
#![no_main]

use std::sync::LazyLock;

use reschema_schema_model::Schema;
use reschema_testkit::{Generator, chain};
use reschema_transform::{Chain, Input, Part, Record};

static FLATTEN: LazyLock<Chain> = LazyLock::new(|| Chain::from_config(chain(&["Flatten$Value"])).unwrap());
static INPUTS: LazyLock<Vec<Input>> = LazyLock::new(|| {
    let avro = |seed| Input::Avro(Schema::parse(&Generator::new(seed).schema().to_string()).unwrap());
    (0..128).map(avro).chain([Input::Json]).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, datum)) = data.split_first() else { return };
    if let Some((input, flat)) = flatten(INPUTS[usize::from(*choice).min(128)].clone(), datum) {
        // The second output may differ: a union of one record is a leaf, and may have become an optional record.
        assert!(flatten(input, &flat).is_some());
    }
});

fn flatten(input: Input, datum: &[u8]) -> Option<(Input, Vec<u8>)> {
    let mut plan = FLATTEN.plan("t", Input::Bytes, input);
    let mut out = Vec::new();
    let rewritten = plan.apply(Record::new(None, Some(datum))).ok()??;
    rewritten.write(Part::Value, &mut out).unwrap().then_some(())?;
    Some((rewritten.outcome().schema(Part::Value).cloned().map_or(Input::Json, Input::Avro), out))
}
