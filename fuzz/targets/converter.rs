//! Any bytes for each of Connect's converters. What one reads and then writes, it must read again.
#![no_main]

use reschema_testkit::chain;
use reschema_transform::{Chain, Converter, DecimalFormat, Envelope, Input, Part, Record};

const CONVERTERS: [Converter; 6] = [
    Converter::Json(Envelope::Always, DecimalFormat::Base64),
    Converter::Json(Envelope::AsRead, DecimalFormat::Numeric),
    Converter::String,
    Converter::Short,
    Converter::Double,
    Converter::Boolean,
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for converter in CONVERTERS {
        if let Some(written) = rewrite(converter, data) {
            assert!(rewrite(converter, &written).is_some());
        }
    }
});

fn rewrite(converter: Converter, value: &[u8]) -> Option<Vec<u8>> {
    let steps = Chain::from_config(chain(&["HoistField$Value field=v", "ExtractField$Value field=v"])).unwrap();
    let mut plan = steps.plan("t", Input::Bytes, Input::Converter(converter));
    let mut out = Vec::new();
    let rewritten = plan.apply(Record::new(None, Some(value))).ok()??;
    rewritten.write(Part::Value, &mut out).ok()?.then_some(out)
}
