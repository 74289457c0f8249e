//! Flatten, rule by rule.

use reschema_testkit::record;
use reschema_transform::Format;
use serde_json::json;

use super::*;

fn optional(ty: &str) -> String {
    format!(r#"["null",{ty}],"default":null"#)
}

#[test]
fn leaves_under_a_null_record_are_null_and_later_fields_survive() {
    let order =
        record("Order", &[("ship", &optional(&record("Addr", &[("city", r#""string""#)]))), ("qty", r#""int""#)]);
    assert_eq!(
        rewritten(&[FLAT], &order),
        parse(&record("Order", &[("ship_city", &optional(r#""string""#)), ("qty", r#""int""#)]))
    );
    assert_body(&[FLAT], &order, "00 04", "00 04");
    assert_body(&[FLAT], &order, "02 02 61 04", "02 02 61 04");
}

#[test]
fn an_explicit_null_stays_null_unless_asked() {
    let tier = r#"["string","null"],"default":"basic""#;
    let account = record("Acct", &[("plan", &record("Plan", &[("tier", tier)]))]);
    assert_eq!(rewritten(&[FLAT], &account), parse(&record("Acct", &[("plan_tier", tier)])));
    assert_body(&[FLAT], &account, "02", "02");
    for step in ["Flatten$Value", "SetSchemaMetadata$Value schema.version=1"] {
        assert_body(
            &[&format!("{step} replace.null.with.default=true")],
            &record("A", &[("tier", tier)]),
            "02",
            "00 0a 6261736963",
        );
    }
}

#[test]
fn a_leaf_under_an_optional_record_invents_no_data() {
    let leaf = r#"[{"type":"string","connect.default":"DE"},"null"],"default":"DE""#;
    let schema = record("R", &[("a", &optional(&record("A", &[("country", leaf)])))]);
    assert_eq!(rewritten(&[FLAT], &schema), parse(&record("R", &[("a_country", &optional(r#""string""#))])));
    for (before, after) in [("00", "00"), ("02 02", "00"), ("02 00 02 61", "02 02 61")] {
        assert_body(&[FLAT], &schema, before, after);
    }
    assert_body(&["Flatten$Value replace.null.with.default=true"], &schema, "00", "00");
}

#[test]
fn defaults_come_from_the_ancestors() {
    let inner = record("A", &[("own", r#""int","default":1"#), ("bare", r#"["null","int"]"#)]);
    let fields = |ty: String| {
        rewritten(&[FLAT], &record("R", &[("a", &format!(r#"{ty},"default":{{"own":2,"bare":3}}"#))]))["fields"].clone()
    };
    let bare = json!({"name": "a_bare", "type": ["int", "null"], "default": 3});
    assert_eq!(fields(inner.clone()), json!([{"name": "a_own", "type": "int", "default": 1}, bare]));
    assert_eq!(
        fields(format!(r#"[{inner},"null"]"#)),
        json!([{"name": "a_own", "type": ["int", "null"], "default": 2}, bare])
    );
}

#[test]
fn a_dot_is_refused_for_avro_and_the_default_is_an_underscore() {
    let error = chain(&["Flatten$Value delimiter=."]).check_formats(None, Some(Format::Avro)).unwrap_err();
    assert_eq!(error.to_string(), "transforms.t0.delimiter: Avro forbids `.` in a field name; use `_`");
    let host = record("Host", &[("nic", &record("Nic", &[("rx", r#""long""#)]))]);
    assert_eq!(rewritten(&["Flatten$Value"], &host)["fields"][0]["name"], "nic_rx");
}

#[test]
fn arrays_and_maps_are_leaves() {
    let lines = format!(r#"{{"type":"array","items":{}}}"#, record("Line", &[("sku", r#""string""#)]));
    let tags = r#"{"type":"map","values":"string"}"#;
    let cart = record("Cart", &[("meta", &record("Meta", &[("lines", &lines), ("tags", tags)]))]);
    assert_eq!(rewritten(&[FLAT], &cart), parse(&record("Cart", &[("meta_lines", &lines), ("meta_tags", tags)])));
    assert_body(&[FLAT], &cart, "02 02 61 00 02 02 6b 02 76 00", "02 02 61 00 02 02 6b 02 76 00");
}

#[test]
fn a_collision_names_both_paths_and_a_delimiter_that_works() {
    let user = record("U", &[("id", r#""int""#)]);
    for fields in [[("user", &*user), ("user_id", r#""int""#)], [("user_id", r#""int""#), ("user", &*user)]] {
        let finding = refusal(&[FLAT], &record("Visit", &fields));
        assert!(
            finding.message().contains("`user.id`") && finding.message().matches("`user_id`").count() == 2,
            "{finding}"
        );
        assert_eq!((finding.code(), finding.remedy()), ("flat-name-collision", "set transforms.t0.delimiter=__"));
    }
}

#[test]
fn types_keep_every_attribute_and_an_invalid_decimal_only_warns() {
    let at =
        r#"{"type":"long","connect.name":"io.debezium.time.MicroTimestamp","connect.version":1},"doc":"when","mine":1"#;
    let n = r#"{"type":"int","connect.type":"int16"}"#;
    for (decimal, warnings) in
        [(r#""precision":9,"scale":2"#, vec![]), (r#""precision":64,"scale":127"#, vec!["invalid-decimal"])]
    {
        let amt = format!(r#"{{"type":"bytes","logicalType":"decimal",{decimal}}}"#);
        let pay = record("Pay", &[("t", &record("T", &[("at", at), ("n", n), ("amt", &amt)]))]);
        assert_eq!(rewritten(&[FLAT], &pay), parse(&record("Pay", &[("t_at", at), ("t_n", n), ("t_amt", &amt)])));
        assert_body(&[FLAT], &pay, "02 06 04 30 39", "02 06 04 30 39");
        assert_eq!(outcome(&[FLAT], &pay).warnings().iter().map(Finding::code).collect::<Vec<_>>(), warnings);
    }
}

#[test]
fn aliases_combine_and_one_that_clashes_is_dropped() {
    let inner = format!(r#"{},"aliases":["x"]"#, record("A", &[("b", r#""int","aliases":["y"]"#)]));
    let schema = record("R", &[("a", &inner), ("x_y", r#""int""#)]);
    assert_eq!(rewritten(&[FLAT], &schema)["fields"][0]["aliases"], json!(["a_y", "x_b"]));
    assert_eq!(outcome(&[FLAT], &schema).warnings()[0].code(), "alias-dropped");
}

#[test]
fn keep_nested_takes_paths_and_type_names() {
    let schema = record("R", &[("a", &record("A", &[("b", &record("x.B", &[("c", r#""int""#)]))]))]);
    for kept in ["a.b", "x.B"] {
        assert_eq!(rewritten(&[&format!("Flatten$Value keep.nested={kept}")], &schema)["fields"][0]["name"], "a_b");
    }
}

#[test]
fn each_record_of_a_root_union_is_flattened() {
    let nested = |name: &str| {
        record(name, &[("p", &optional(&record(&format!("{name}In"), &[("q", r#""int""#), ("r", r#""int""#)])))])
    };
    let union = format!(r#"["null",{},{}]"#, nested("A"), nested("B"));
    assert_eq!(rewritten(&[FLAT], &union)[2]["fields"][1]["name"], "p_r");
    assert_body(&[FLAT], &union, "00", "00");
    assert_body(&[FLAT], &union, "04 02 06 08", "04 02 06 02 08");
    let plain = record("R", &[("a", &record("A", &[("b", r#""int""#)])), ("empty", &record("E", &[]))]);
    assert_eq!(
        rewritten(&[FLAT], &format!(r#"["null",{plain}]"#))[1]["fields"],
        json!([{"name": "a_b", "type": "int"}])
    );
}

#[test]
fn recursion_is_refused_with_its_path() {
    let cycle = refusal(&[FLAT], &record("Node", &[("next", r#"["null","Node"]"#)]));
    assert!(cycle.message().ends_with("Node -> Node") && cycle.remedy().ends_with("keep.nested=next"), "{cycle}");
    let children = r#"{"type":"array","items":"Tree"}"#;
    let tree = record("Tree", &[("at", &record("P", &[("x", r#""int""#)])), ("children", children)]);
    for steps in [&[FLAT][..], &[FLAT, "SetSchemaMetadata$Value schema.name=a.B"]] {
        assert!(refusal(steps, &tree).to_string().starts_with("at `children`"));
    }
    assert!(!outcome(&[FLAT], &record("Tree", &[("children", children)])).schema_changed(Part::Value));
}

#[test]
fn a_type_reused_at_forty_levels_is_refused_and_can_still_be_renamed() {
    let double = |inner: String, level: usize| {
        record(&format!("T{level}"), &[("a", &inner), ("b", &format!("\"T{}\"", level - 1))])
    };
    let schema = (1..40).fold(record("T0", &[("n", r#""null""#)]), double);
    assert_eq!(refusal(&[FLAT], &schema).code(), "limit-exceeded");
    assert_body(&["SetSchemaMetadata$Value schema.namespace=a"], &schema, "", "");
}

#[test]
fn a_bad_datum_is_described_with_its_field() {
    let schema = record("R", &[("a", &record("A", &[("s", r#""string""#)]))]);
    let error = |schema: &str, datum: &[u8]| value(&mut plan(&[], schema), datum).unwrap_err().to_string();
    assert!(error(&schema, &bytes("feffffff0f 61")).ends_with("in `a.s`, a length is negative or runs past the end"));
    assert!(error(&schema, &bytes("00 00")).ends_with("1 byte is left over after the end of the Avro data"));
    assert!(error(&record("L", &[("next", r#"["null","L"]"#)]), &[2; 100_000]).contains("deeper than the limit"));
    assert_body(&[], r#"{"type":"array","items":"null"}"#, "feffffffffffffff7f 00", "feffffffffffffff7f 00");
}

#[test]
fn a_default_inside_an_optional_record_invents_no_data() {
    let inner = record("In", &[("n", r#""int""#)]);
    let outer = record("Out", &[("b", &format!(r#"{inner},"default":{{"n":7}}"#))]);
    let schema = record("R", &[("a", &format!(r#"["null",{outer}]"#))]);
    assert_eq!(
        rewritten(&[FLAT], &schema)["fields"],
        parse(r#"[{"name":"a_b_n","type":["null","int"],"default":null}]"#)
    );
}
