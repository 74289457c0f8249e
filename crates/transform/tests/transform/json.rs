//! Schemaless JSON, through the same transforms.

use super::*;

fn rewrite(steps: &[&str], document: &str) -> Result<Option<String>, String> {
    let result = value(&mut chain(steps).plan("t", Input::Bytes, Input::Json), document.as_bytes());
    result.map(|output| output.map(|bytes| String::from_utf8(bytes).unwrap())).map_err(|error| error.to_string())
}

#[test]
fn key_order_and_spelling_are_kept() {
    let document = r#" {"z": {"b": 1.50, "a": 1E+400, "e": {}}, "\u0041\"": [ {"x": -0} ], "s": "\u00e9", "n": null} "#;
    let flat = r#"{"z.b":1.50,"z.a":1E+400,"A\"":[ {"x": -0} ],"s":"\u00e9","n":null}"#;
    assert_eq!(rewrite(&["Flatten$Value"], document), Ok(Some(flat.into())));
    assert_eq!(rewrite(&[], document), Ok(Some(document.into())));
}

#[test]
fn fields_are_extracted_and_made_keys() {
    assert_eq!(
        rewrite(&["ExtractField$Value field=a.`b.c` field.syntax.version=V2"], r#"{"a":{"b.c":7}}"#),
        Ok(Some("7".into()))
    );
    assert_eq!(rewrite(&["ExtractField$Value field=a"], r#"{"a":null}"#), Ok(None));
    let mut plan = chain(&["ValueToKey fields=b,a", "Flatten$Key"]).plan("t", Input::Bytes, Input::Json);
    let mut key = Vec::new();
    plan.apply(Record::new(Some(b"old"), Some(br#"{"a":1,"b":{"c":2}}"#)))
        .unwrap()
        .unwrap()
        .write(Part::Key, &mut key)
        .unwrap();
    assert_eq!(key, br#"{"b.c":2,"a":1}"#);
}

#[test]
fn a_collision_is_a_bad_record() {
    assert!(
        rewrite(&["Flatten$Value"], r#"{"a":{"b":1},"a.b":2}"#)
            .unwrap_err()
            .starts_with("the value cannot be rewritten")
    );
}

#[test]
fn only_valid_json_passes() {
    let document = r#"{"a":[1,-2.5e3,{"b":"c\n\u00e9"}],"d":{"e":true,"f":null},"g":0}"#;
    let mut rng = reschema_testkit::Generator::new(1).rng;
    let mut plan = chain(&[]).plan("t", Input::Bytes, Input::Json);
    for _ in 0..20_000 {
        let mut mutant = document.as_bytes().to_vec();
        mutant[rng.usize(..document.len())] = *rng.choice(b"{}[]\",:\\ 0.e-ntx\n\xff").unwrap();
        mutant.truncate(rng.usize(..4 * document.len()));
        assert_eq!(
            value(&mut plan, &mutant).is_ok(),
            serde_json::from_slice::<Value>(&mutant).is_ok(),
            "{}",
            mutant.escape_ascii()
        );
    }
    assert!(rewrite(&[], &"[".repeat(100_000)).unwrap_err().contains("limit"));
}

#[test]
fn endless_shapes_give_right_results() {
    let mut plan = chain(&["Flatten$Value"]).plan("t", Input::Bytes, Input::Json);
    for id in (0..12_000).chain(0..10) {
        let flat = value(&mut plan, format!(r#"{{"user":{{"{id}":1}}}}"#).as_bytes()).unwrap().unwrap();
        assert_eq!(flat, format!(r#"{{"user.{id}":1}}"#).as_bytes());
    }
}

#[test]
fn a_value_of_unknown_shape_gives_the_routes_and_is_never_rewritten() {
    let steps = ["MaskField$Value fields=a", "RegexRouter regex=t replacement=u"];
    let mut plan = chain(&steps).plan("t", Input::Bytes, Input::Unknown);
    assert_eq!(plan.outcomes(&[Part::Value]).unwrap()[0].topic(), "u");
    for _ in 0..2 {
        assert!(plan.apply(Record::new(Some(b"key"), None)).is_ok());
        assert!(matches!(plan.apply(Record::new(None, Some(br#"{"a":1}"#))), Err(Error::Schema(_))));
    }
}
