//! Any bytes as JSON for a generated schema. What `Conform` writes must fit the schema, and come back from its JSON.
#![no_main]

use std::cell::RefCell;

use reschema_schema_model::Schema;
use reschema_testkit::Generator;
use reschema_transform::{Chain, Format, Input, Part, Plan, Record};

struct Plans {
    to_avro: Plan,
    to_json: Plan,
}

thread_local! {
    static PLANS: RefCell<Vec<Plans>> = RefCell::new((0..128).map(plans).collect());
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, input)) = data.split_first() else { return };
    PLANS.with_borrow_mut(|plans| {
        let Plans { to_avro, to_json } = &mut plans[usize::from(*choice) % 128];
        // Few mutations lead to a document that fits, so the bytes are also tried as a datum.
        let document = rewrite(to_json, input).unwrap_or_else(|| input.to_vec());
        if let Some(datum) = rewrite(to_avro, &document) {
            let written = rewrite(to_json, &datum).unwrap();
            assert!(rewrite(to_avro, &written).is_some());
        }
    });
});

fn plans(seed: u64) -> Plans {
    let schema = Generator::new(seed).schema().to_string();
    let keys = [("transforms", "c"), ("transforms.c.type", "Conform$Value"), ("transforms.c.schema.text", &schema)];
    let avro = Input::Avro(Schema::parse(&schema).unwrap());
    Plans {
        to_avro: Chain::from_config(keys).unwrap().plan("t", Input::Bytes, Input::Json),
        to_json: Chain::default().with_output_format(Part::Value, Format::Json).plan("t", Input::Bytes, avro),
    }
}

fn rewrite(plan: &mut Plan, input: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let rewritten = plan.apply(Record::new(None, Some(input))).ok()??;
    rewritten.write(Part::Value, &mut out).ok()?.then_some(out)
}
