//! IDL is always translated to valid JSON, no error lies outside the text, and each type that can be linked prints as a
//! schema.
#![no_main]

use reschema_schema_model::Schema;
use reschema_schema_model::graph::Graph;
use reschema_schema_model::limits::Limits;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let limits = Limits::default();
    match reschema_files::idl::parse(text, &limits) {
        Err(error) => {
            assert!(!error.message.starts_with("not valid JSON"), "{error}");
            assert!((1..=1 + text.matches(['\n', '\r']).count()).contains(&(error.line as usize)), "{error}");
        }
        Ok((fragment, _)) if !fragment.undefined.is_empty() => {}
        Ok((fragment, _)) => {
            for declared in fragment.declared.iter().take(10) {
                let graph = Graph { root: declared.ty.clone(), ..fragment.graph.clone() };
                let Ok(schema) = Schema::from_linked(graph, &limits) else { continue };
                assert!(schema.equals_in_java(&schema) && !schema.to_string().is_empty());
                schema.flaws();
            }
        }
    }
});
