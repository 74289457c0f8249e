//! A wrong key is named, with what was probably meant.

use super::*;

#[test]
fn errors_name_the_key_and_the_remedy() {
    for (step, expected) in [
        ("Flaten$Value", "transforms.t0.type: unknown transform `Flaten$Value`; did you mean `Flatten`?"),
        ("Flatten", "transforms.t0.type: write `Flatten$Value` or `Flatten$Key`"),
        ("Flatten$Value delimeter=_", "transforms.t0.delimeter: unknown option; did you mean `delimiter`?"),
        ("ExtractField$Key feild=a", "transforms.t0.feild: unknown option; did you mean `field`?"),
        ("SetSchemaMetadata$Value", "transforms.t0.schema.namespace: set at least one of"),
        (
            "SetSchemaMetadata$Value schema.namespace=a-b",
            "transforms.t0.schema.namespace: `a-b` is not a legal Avro name",
        ),
        ("Filter predicate=p", "transforms.t0.predicate: `p` is not listed in `predicates`"),
        ("Filter negate=true", "transforms.t0.negate: there is no `predicate` to negate"),
        ("RegexRouter regex=a replacement=$1", "transforms.t0.replacement: the regular expression has no group 1"),
    ] {
        let error = Chain::from_config(reschema_testkit::chain(&[step])).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn an_alias_in_another_case_is_taken_only_when_it_is_unambiguous() {
    let keys =
        |list| [("transforms", list), ("transforms.Ab.type", "Flatten$Value"), ("transforms.ab.delimiter", "__")];
    assert_eq!(Chain::from_config(keys("Ab")).unwrap().warnings().len(), 1);
    assert_eq!(Chain::from_config(keys("Ab,AB")).unwrap_err().key(), "transforms.ab.delimiter");
}
