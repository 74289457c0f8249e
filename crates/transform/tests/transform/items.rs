//! Paths that enter arrays and maps.

use super::*;

const V2: &str = "field.syntax.version=V2";

fn order() -> String {
    let item = record("Item", &[("card", &optional(TEXT)), ("qty", INT), ("at", LONG)]);
    record("Order", &[("items", &optional(&array(&item))), ("tags", &map(&array(INT))), ("card", TEXT)])
}

fn tree() -> String {
    record("Node", &[("card", TEXT), ("n", INT), ("children", &array(r#""Node""#))])
}

fn steps(steps: &[&str]) -> Vec<String> {
    steps.iter().map(|step| format!("{step} {V2}")).collect()
}

fn in_avro(list: &[&str], schema: &str, input: &Value) -> Result<Value, String> {
    let steps = steps(list);
    migrate(&mut plan(&steps.iter().map(String::as_str).collect::<Vec<_>>(), schema), schema, input)
}

fn in_json(list: &[&str], document: &str) -> Result<String, String> {
    let steps = steps(list);
    let mut plan = chain(&steps.iter().map(String::as_str).collect::<Vec<_>>()).plan("t", Input::Bytes, Input::Json);
    let result = value(&mut plan, document.as_bytes()).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(result.unwrap()).unwrap())
}

#[test]
fn four_transforms_reach_every_item_in_avro_and_in_json() {
    let steps = [
        "MaskField$Value fields=items[].card replacement=x",
        "Cast$Value spec=items[].qty:string,tags[][]:boolean",
        "TimestampConverter$Value field=items[].at target.type=string format=yyyy",
        "ReplaceField$Value renames=items[].qty:items[].quantity exclude=card",
    ];
    let input = json!({
        "items": [{"card": "4111", "qty": 2, "at": 0}, {"card": null, "qty": 3, "at": 1_700_000_000_000_i64}],
        "tags": {"a": [0, 5], "b": []},
        "card": "1"
    });
    let expected = json!({
        "items": [{"card": "x", "quantity": "2", "at": "1970"}, {"card": null, "quantity": "3", "at": "2023"}],
        "tags": {"a": [false, true], "b": []}
    });
    assert_eq!(in_avro(&steps, &order(), &input), Ok(expected.clone()));
    assert_eq!(in_json(&steps, &input.to_string()), Ok(expected.to_string()));
    for items in [json!(null), json!([])] {
        let input = json!({"items": items, "tags": {}, "card": ""});
        assert_eq!(in_avro(&steps, &order(), &input), Ok(json!({"items": items, "tags": {}})));
    }
}

#[test]
fn include_keeps_only_the_named_fields_of_items() {
    let input = json!({"items": [{"card": "4", "qty": 2, "at": 0}], "tags": {}, "card": "1"});
    let kept = in_avro(&["ReplaceField$Value include=items[].qty"], &order(), &input);
    assert_eq!(kept, Ok(json!({"items": [{"qty": 2}]})));
}

#[test]
fn blocks_with_sizes_are_gone_through() {
    // Two blocks, of which the first states its size.
    let step = format!("Cast$Value spec=[]:string {V2}");
    assert_body(&[&step], &array(INT), "03 04 02 04  02 06  00", "06 0231 0232 0233 00");
}

#[test]
fn a_path_that_comes_back_to_its_record_goes_on_at_every_depth() {
    let node = |card: Value, n: Value, children: Value| json!({"card": card, "n": n, "children": children});
    let tree_of = |cards: [&str; 3], n: &dyn Fn(i32) -> Value| {
        let leaves = json!([node(json!(cards[2]), n(3), json!([])), node(json!(cards[2]), n(4), json!([]))]);
        node(json!(cards[0]), n(1), json!([node(json!(cards[1]), n(2), leaves)]))
    };
    let input = tree_of(["a", "b", "c"], &|n| json!(n));
    let mask = "MaskField$Value fields=children[].card";
    assert_eq!(in_avro(&[mask], &tree(), &input), Ok(tree_of(["a", "", ""], &|n| json!(n))));
    assert!(!outcome(&[&format!("{mask} {V2}")], &tree()).schema_changed(Part::Value));

    let cast = "Cast$Value spec=n:string,children[].n:string";
    let as_text = |n: i32| json!(n.to_string());
    assert_eq!(in_avro(&[mask, cast], &tree(), &input), Ok(tree_of(["a", "", ""], &as_text)));
    let deeper = "MaskField$Value fields=children[].children[].card";
    assert_eq!(in_avro(&[cast, deeper], &tree(), &input), Ok(tree_of(["a", "b", ""], &as_text)));
    // The root is a `Node` too, and one name cannot have two definitions.
    assert_has(&in_avro(&["Cast$Value spec=children[].n:string"], &tree(), &input).unwrap_err(), "conflicting-def");
}

#[test]
fn two_ways_back_to_a_record_are_followed_in_any_order() {
    let schema = record("N", &[("v", INT), ("left", &array(r#""N""#)), ("right", &map(r#""N""#))]);
    let tree_of = |v: Value| {
        let leaf = json!({"v": v, "left": [], "right": {}});
        json!({"v": v, "left": [{"v": v, "left": [], "right": {"k": leaf}}], "right": {}})
    };
    let cast = "Cast$Value spec=v:string,left[].v:string,right[].v:string";
    assert_eq!(in_avro(&[cast], &schema, &tree_of(json!(7))), Ok(tree_of(json!("7"))));
}

#[test]
fn a_deep_tree_is_rewritten_and_a_deeper_one_refused() {
    let mut plan = plan(&[&format!("MaskField$Value fields=card,children[].card {V2}")], &tree());
    let nested =
        |card: &str, depth| bytes(&format!("{}{card}0200{}", format!("{card}0202").repeat(depth), "00".repeat(depth)));
    let check = move || {
        assert_eq!(value(&mut plan, &nested("0261", 600)).unwrap(), Some(nested("00", 600)));
        assert_has(&value(&mut plan, &nested("0261", 100_000)).unwrap_err().to_string(), "limits.datum.depth");
    };
    // An unoptimised build needs more than a test's usual stack.
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_count_that_the_input_merely_claims_is_refused() {
    let schema = array(&record("Empty", &[("a", r#""null""#)]));
    let mut plan = plan(&[&format!("ReplaceField$Value exclude=[].a {V2}")], &schema);
    assert_eq!(value(&mut plan, &bytes("06 00")).unwrap(), Some(bytes("06 00")));
    assert_has(&value(&mut plan, &bytes("feffffffffffffff7f 00")).unwrap_err().to_string(), "zero-byte items");
}

#[test]
fn defaults_and_masked_arrays_are_gone_through_by_later_steps() {
    let schema = format!(
        r#"{{"type":"record","name":"R","fields":[{{"name":"a","type":[{},"null"],"default":[1,2]}}]}}"#,
        array(INT)
    );
    let filled = ["ReplaceField$Value replace.null.with.default=true", "Cast$Value spec=a[]:string"];
    assert_eq!(in_avro(&filled, &schema, &json!({"a": null})), Ok(json!({"a": ["1", "2"]})));
    let masked = ["MaskField$Value fields=a", "Cast$Value spec=a[]:string"];
    assert_eq!(in_avro(&masked, &schema, &json!({"a": [5]})), Ok(json!({"a": []})));
}

#[test]
fn json_items_may_be_of_any_shape() {
    let mask = ["MaskField$Value fields=a[].card"];
    let document = r#"{"a":[{"card":"4"},7,{"x":1.50,"card":9},null,[{"card":"5"}],{"card":"6"},{"card":{"n":1}}]}"#;
    let masked = r#"{"a":[{"card":""},7,{"x":1.50,"card":0},null,[{"card":"5"}],{"card":""},{"card":{}}]}"#;
    assert_eq!(in_json(&mask, document), Ok(masked.into()));
    assert_eq!(in_json(&mask, r#"{"a":{"k":{"card":"4"}}}"#), Ok(r#"{"a":{"k":{"card":""}}}"#.into()));
    assert_eq!(
        in_json(&["MaskField$Value fields=a[]"], r#"{"a":[1,"s",{"b":1},[2]]}"#),
        Ok(r#"{"a":[0,"",{},[]]}"#.into())
    );
    let shapes: Vec<_> = (0..1001).map(|key| format!(r#"{{"{key}":1}}"#)).collect();
    assert_has(&in_json(&mask, &format!(r#"{{"a":[{}]}}"#, shapes.join(","))).unwrap_err(), "limits.json.shapes");
}

#[test]
fn a_json_key_that_ends_in_brackets_is_still_found() {
    let document = r#"{"a[]":{"b":"x"},"c[]":[1]}"#;
    let steps = ["MaskField$Value fields=a[].b", "ReplaceField$Value exclude=c[]"];
    assert_eq!(in_json(&steps, document), Ok(r#"{"a[]":{"b":""}}"#.into()));
}

#[test]
fn a_step_that_needs_one_value_says_that_it_cannot_enter_an_array() {
    let finding = refusal(&[&format!("ExtractField$Value field=items[].card {V2}")], &order());
    assert_has(finding.remedy(), "cannot enter an array");
}
