//! Any file. What is written can be read again, with as many records.
#![no_main]

use reschema_pipeline::file::FileRewriter;
use reschema_pipeline::{Isolated, Job};
use reschema_transform::Part;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let keys = [("limits.empty.records", "1000"), ("limits.block.bytes", "1000000")];
    let job = Job::new(keys.map(|(key, value)| (key.into(), value.into())).into(), &Isolated).unwrap();
    let rewriter = FileRewriter::new(&job, "t", Part::Value).unwrap();
    let mut out = Vec::new();
    if let Ok(rewritten) = rewriter.file(data, &mut out) {
        assert_eq!(rewriter.file(&out[..], std::io::sink()).unwrap().tally, rewritten.tally);
    }
});
