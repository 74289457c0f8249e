//! `Conform`, from Avro to Avro.

use reschema_schema_model::limits::Limits;
use reschema_testkit::Generator;
use reschema_transform::internal::ValueSource;

use super::*;

pub fn old_order() -> String {
    let item = record("item", &[("sku", TEXT), ("qty", INT)]);
    record("orders", &[("id", INT), ("city", &optional(TEXT)), ("items", &array(&item)), ("legacy_flag", INT)])
}

pub fn new_order() -> String {
    let address = record("Address", &[("city", TEXT)]);
    let item = record("Item", &[("quantity", LONG), ("sku", TEXT)]);
    let address = optional(&address);
    let items = array(&item);
    record("com.shop.Order", &[("tenant", TEXT), ("items", &items), ("address", &address), ("order_id", LONG)])
}

pub const RULES: &str =
    "from.order_id=id from.address.city=city from.items[].quantity=items[].qty value.tenant=eu drop=legacy_flag";

fn run(old: &str, new: &str, options: &str, input: Value) -> Result<Value, String> {
    migrate(&mut plan(&[&conform(new, options)], old), old, &input)
}

fn config_error(schema: &str, options: &str) -> String {
    Chain::from_config(reschema_testkit::chain(&[&conform(schema, options)])).unwrap_err().to_string()
}

#[test]
fn fields_are_renamed_reordered_nested_and_filled() {
    let input = |city| json!({"id": 7, "city": city, "items": [{"sku": "a", "qty": 2}], "legacy_flag": 1});
    let output =
        |address| json!({"tenant": "eu", "items": [{"quantity": 2, "sku": "a"}], "address": address, "order_id": 7});
    let run = |input| run(&old_order(), &new_order(), RULES, input);
    assert_eq!(run(input(json!("Bonn"))), Ok(output(json!({"city": "Bonn"}))));
    assert_eq!(run(input(json!(null))), Ok(output(json!(null))));

    let outcome = outcome(&[&conform(&new_order(), RULES)], &old_order());
    assert_eq!(outcome.schema(Part::Value), Some(&Schema::parse(&new_order()).unwrap()));
    let mapping = &outcome.changes(Part::Value).unwrap().mapping;
    let shown: Vec<_> = mapping.iter().map(|source| (source.field.as_str(), source.sources[0].clone())).collect();
    let field = |path: &str| ValueSource::Field(path.into());
    let expected = [
        ("tenant", ValueSource::Constant("eu".into())),
        ("items", field("items")),
        ("items[].quantity", field("items[].qty")),
        ("items[].sku", field("items[].sku")),
        ("address.city", field("city")),
        ("order_id", field("id")),
    ];
    assert_eq!(shown, expected);
}

#[test]
fn a_tombstone_passes() {
    let mut plan = plan(&[&conform(&new_order(), RULES)], &old_order());
    assert_eq!(shown(&mut plan, Record::new(None, None)).unwrap()["value"], Value::Null);
}

#[test]
fn every_unmapped_field_is_listed_with_lines_that_mend_it() {
    let finding = refusal(&[&conform(&new_order(), "")], &old_order());
    for name in ["`tenant`", "`items[].quantity`", "`address`", "`order_id`", "`id`", "`items[].qty`", "`legacy_flag`"]
    {
        assert_has(finding.message(), name);
    }
    let expected = [
        "transforms.t0.from.items[].quantity=items[].qty",
        "transforms.t0.from.address.city=city",
        "transforms.t0.from.order_id=id",
        "# transforms.t0.from.tenant=<input field>, or transforms.t0.value.tenant=<constant>",
        "transforms.t0.drop=legacy_flag",
    ];
    assert_eq!(finding.lines(), expected);
}

#[test]
fn only_what_drop_covers_may_go_nowhere() {
    let old = record("R", &[("a", INT), ("in", &record("I", &[("b", INT), ("c", INT)])), ("d", INT)]);
    let new = record("R", &[("a", INT), ("b", INT)]);
    let run = |options: &str| {
        run(&old, &new, &format!("from.b=in.b {options}"), json!({"a": 1, "in": {"b": 2, "c": 3}, "d": 4}))
    };
    for drop in ["drop=*", "drop=in.c,d", "drop=in,d", "drop=in.*,d"] {
        assert_eq!(run(drop), Ok(json!({"a": 1, "b": 2})), "{drop}");
    }
    assert_has(&run("drop=d").unwrap_err(), "no place for `in.c` of");
    assert_has(&run("drop=in.*").unwrap_err(), "no place for `d` of");
    assert_has(&run("drop=a,in,d").unwrap_err(), "no default for `a`");
    assert_has(&run("drop=in,d value.a=5").unwrap_err(), "no place for `a` of");
}

#[test]
fn one_set_of_rules_serves_every_version() {
    let new = r#"{"type":"record","name":"R","fields":[{"name":"name","type":"string","aliases":["n"]},
        {"name":"age","type":"int","default":-1}]}"#;
    for field in ["name", "n", "first", "second"] {
        let old = record("other", &[(field, TEXT)]);
        assert_eq!(run(&old, new, "from.name=first,second", json!({field: "x"})), Ok(json!({"name": "x", "age": -1})));
    }
    let newer = r#"{"type":"record","name":"R","fields":[{"name":"title","type":"string","aliases":["name"]}]}"#;
    assert_eq!(run(newer, new, "", json!({"title": "x"})), Ok(json!({"name": "x", "age": -1})));
    let both = record("R", &[("name", TEXT), ("first", TEXT)]);
    assert_has(
        &run(&both, new, "from.name=first", json!({"name": "x", "first": "y"})).unwrap_err(),
        "no place for `name`",
    );
    let pair = record("R", &[("a", INT), ("b", INT)]);
    assert_eq!(run(&pair, &pair, "from.a=b from.b=a", json!({"a": 1, "b": 2})), Ok(json!({"a": 2, "b": 1})));
}

#[test]
fn a_null_for_a_required_field_is_a_bad_record_unless_defaults_replace_it() {
    let old = record("R", &[("a", &optional(INT))]);
    let new = r#"{"type":"record","name":"R","fields":[{"name":"b","type":"int","default":9}]}"#;
    assert_eq!(run(&old, new, "from.b=a", json!({"a": 1})), Ok(json!({"b": 1})));
    assert_eq!(
        run(&old, new, "from.b=a", json!({"a": null})),
        Err("the value has a null in `a`, and `b` is required".into())
    );
    assert_eq!(run(&old, new, "from.b=a replace.null.with.default=true", json!({"a": null})), Ok(json!({"b": 9})));
}

#[test]
fn a_value_that_moves_into_a_null_record_is_not_lost() {
    let old = record("R", &[("in", &optional(&record("I", &[("a", &optional(INT))]))), ("b", &optional(INT))]);
    let new = record("R", &[("in", &optional(&record("I", &[("a", &optional(INT)), ("b", &optional(INT))])))]);
    let run =
        |inner: Value, b: Value| run(&old, &new, "from.in.b=b", json!({"in": inner, "b": b})).unwrap()["in"].clone();
    assert_eq!(run(json!(null), json!(2)), json!({"a": null, "b": 2}));
    assert_eq!(run(json!({"a": 1}), json!(null)), json!({"a": 1, "b": null}));
    assert_eq!(run(json!(null), json!(null)), json!(null));
}

#[test]
fn loops_follow_from_the_rules_and_reach_outer_fields() {
    let new = record("R", &[("skus", &array(TEXT)), ("lines", &array(&record("L", &[("order", LONG), ("n", INT)])))]);
    let rules = "from.skus[]=items[].sku from.lines[].n=items[].qty from.lines[].order=id drop=city,legacy_flag";
    let input =
        json!({"id": 7, "city": null, "items": [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}], "legacy_flag": 0});
    let expected = json!({"skus": ["a", "b"], "lines": [{"order": 7, "n": 1}, {"order": 7, "n": 2}]});
    assert_eq!(run(&old_order(), &new, rules, input), Ok(expected));
    let one = record("R", &[("sku", TEXT)]);
    assert_has(&config_error(&one, "from.sku=items[].sku drop=*"), "many values");
    let two_arrays = record("R", &[("skus", &array(TEXT)), ("ns", &array(INT)), ("ids", &array(LONG))]);
    let merged = record("R", &[("lines", &array(INT))]);
    let finding = refusal(&[&conform(&merged, "from.lines[]=ns[],ids[] drop=*")], &two_arrays);
    assert_has(finding.message(), "`ids[]`, which has many values");
}

#[test]
fn rules_apply_at_every_depth_of_a_recursive_type_and_later_steps_go_on() {
    let old =
        record("Old", &[("name", TEXT), ("junk", INT), ("kids", &array(r#""Old""#)), ("next", &optional(r#""Old""#))]);
    let new = record("New", &[("next", &optional(r#""New""#)), ("label", TEXT), ("children", &array(r#""New""#))]);
    let node = |name: &str, kids: Value, next: Value| json!({"name": name, "junk": 0, "kids": kids, "next": next});
    let made = |label: &str, children: Value, next: Value| json!({"next": next, "label": label, "children": children});
    let tree = |node: &dyn Fn(&str, Value, Value) -> Value, [a, b, c, d]: [&str; 4]| {
        let leaf = |name| node(name, json!([]), json!(null));
        node(a, json!([node(b, json!([leaf(c)]), leaf(d))]), json!(null))
    };
    let step = conform(&new, "from.label=name from.children=kids drop=junk");
    let input = tree(&node, ["a", "b", "c", "d"]);
    assert_eq!(migrate(&mut plan(&[&step], &old), &old, &input), Ok(tree(&made, ["a", "b", "c", "d"])));
    let before = "MaskField$Value fields=kids[].name replacement=x field.syntax.version=V2";
    assert_eq!(migrate(&mut plan(&[before, &step], &old), &old, &input), Ok(tree(&made, ["a", "x", "x", "d"])));
    let after = "MaskField$Value fields=children[].next.label replacement=y field.syntax.version=V2";
    assert_eq!(migrate(&mut plan(&[&step, after], &old), &old, &input), Ok(tree(&made, ["a", "b", "c", "y"])));
}

#[test]
fn a_plain_value_is_wrapped_and_unwrapped() {
    let wrapper = record("Key", &[("id", LONG)]);
    assert_eq!(run(INT, &wrapper, "from.id=.", json!(7)), Ok(json!({"id": 7})));
    assert_eq!(run(&wrapper, LONG, "from.=id", json!({"id": 7})), Ok(json!(7)));
}

#[test]
fn a_union_branch_that_does_not_fit_is_warned_of_and_makes_its_records_bad() {
    let old = record("R", &[("a", r#"["int","string"]"#)]);
    let new = record("R", &[("a", LONG)]);
    assert_eq!(outcome(&[&conform(&new, "")], &old).warnings()[0].code(), "branch-does-not-fit");
    assert_eq!(run(&old, &new, "", json!({"a": 1})), Ok(json!({"a": 1})));
    assert_has(&run(&old, &new, "", json!({"a": "x"})).unwrap_err(), "has string in `a`");
    assert_eq!(refusal(&[&conform(&new, "")], &record("R", &[("a", TEXT)])).code(), "wrong-type");
}

#[test]
fn the_records_of_a_union_are_paired_by_name_or_alias_and_never_by_their_fields() {
    let event = |name| record(name, &[("id", INT)]);
    let with_alias = |name, alias| event(name).replacen('{', &format!(r#"{{"aliases":["{alias}"],"#), 1);
    let union = |branches: &[String]| record("R", &[("e", &format!("[{}]", branches.join(",")))]);
    let old = union(&[event("Created"), event("Deleted")]);
    let deleted = |new: &str| value(&mut plan(&[&conform(new, "")], &old), &[2, 14]).map_err(|error| error.to_string());

    for new in [union(&[event("Created"), event("Updated")]), union(&[event("Created")])] {
        assert_has(outcome(&[&conform(&new, "")], &old).warnings()[0].remedy(), "the alias `Deleted`");
        assert_has(&deleted(&new).unwrap_err(), "has record Deleted in `e`");
    }
    let renamed = union(&[event("CreatedV2"), event("DeletedV2")]);
    assert_has(refusal(&[&conform(&renamed, "")], &old).remedy(), "the alias `Created`");
    for twin in [event("v2.Deleted"), with_alias("v2.Removed", "Deleted")] {
        assert_eq!(deleted(&union(&[event("Updated"), event("Created"), twin])), Ok(Some(vec![4, 14])));
    }
}

#[test]
fn nothing_of_a_constant_is_lost() {
    let date = r#"{"type":"int","logicalType":"date"}"#;
    let inner = record("V", &[("day", date), ("rates", &optional(&map(r#""float""#)))]);
    let new = record("R", &[("v", &array(&inner))]);
    let options = r#"value.v=[{"day":"1970-01-03"},{"day":1,"rates":{"a":0.5}}]"#;
    let expected = json!({"v": [{"day": 2, "rates": null}, {"day": 1, "rates": {"a": 0.5}}]});
    assert_eq!(run(&record("R", &[]), &new, options, json!({})), Ok(expected));
    for item in [
        r#"{"day":1,"x":2}"#,
        r#"{"day":1,"day":2}"#,
        r#"{"day":4294967296}"#,
        r#"{"day":1,"rates":{"a":16777217}}"#,
        "{}",
    ] {
        assert_has(&config_error(&new, &format!("value.v=[{item}]")), "is not a valid value");
    }
}

#[test]
fn a_field_in_drop_that_no_record_has_is_warned_of() {
    let new = record("R", &[("items", &array(&record("I", &[("sku", TEXT)])))]);
    let chain = chain(&[&conform(&new, "drop=*,id,items[].qty,ctiy")]);
    let plan = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(&old_order()).unwrap()));
    let findings = chain.unmatched(&plan.explore(&[Part::Value], None).usage, &[Part::Value]);
    let messages: Vec<_> = findings.iter().map(|finding| finding.message()).collect();
    assert_eq!(messages, ["transforms.t0.drop names `ctiy`, which no record has"]);
}

#[test]
fn constants_are_read_by_the_type_of_their_field() {
    let date = r#"{"type":"int","logicalType":"date"}"#;
    let new =
        record("R", &[("a", TEXT), ("b", &optional(LONG)), ("c", date), ("d", &array(INT)), ("e", &optional(TEXT))]);
    let options = r#"value.a=007 value.b=12 value.c=1970-01-03 value.d=[1] value.e="null""#;
    assert_eq!(
        run(&record("R", &[]), &new, options, json!({})),
        Ok(json!({"a": "007", "b": 12, "c": 2, "d": [1], "e": "null"}))
    );
    assert_has(&config_error(&new, "value.b=1.5"), "transforms.t0.value.b: `1.5` is not a valid value");
}

#[test]
fn options_that_do_not_fit_the_schema_are_refused_by_their_keys() {
    for (options, expected) in [
        ("from.orderid=id", "from.orderid: the given schema has no `orderid`; did you mean `order_id`?"),
        ("from.items.sku=x", "write `items[]` for the items"),
        ("symbols.order_id=a:b", "neither an enum nor a string"),
        ("form.tenant=x", "unknown option"),
        ("schema.file=a.avsc", "names the schema already"),
    ] {
        assert_has(&config_error(&new_order(), options), expected);
    }
    assert_has(&config_error(&record("a-b", &[]), ""), "readers would refuse");
    assert_eq!(refusal(&["Conform$Value schema.file=a.avsc"], INT).code(), "unusable-schema");
}

#[test]
fn a_slip_in_from_is_an_error_where_drop_would_hide_it() {
    let new = r#"{"type":"record","name":"R","fields":[{"name":"order_id","type":"int","default":0}]}"#;
    let chain = chain(&[&conform(new, "from.order_id=idd drop=*")]);
    let plan = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(&old_order()).unwrap()));
    assert_has(chain.leaks(&plan.explore(&[Part::Value], None).usage)[0].message(), "`idd`");
}

#[test]
fn a_type_that_is_reused_at_many_levels_is_refused() {
    let nested = (0..40).fold(record("T0", &[("x", INT)]), |inner, level| {
        record(&format!("T{}", level + 1), &[("a", &inner), ("b", &format!(r#""T{level}""#))])
    });
    let mut limits = Limits::default();
    limits.flat_fields.value = 1000;
    let keys = reschema_testkit::chain(&[&conform(&nested, "")]).into_iter().collect();
    let input = Input::Avro(Schema::parse(&nested).unwrap());
    let plan = Chain::from_config_limited(&keys, &limits).unwrap().plan("t", Input::Bytes, input);
    assert_eq!(plan.outcomes(&[Part::Value]).unwrap_err()[0].code(), "limit-exceeded");
}

#[test]
fn a_schema_conforms_to_itself_without_allocating() {
    for seed in 0..100 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let codec = Codec::new(&schema.to_string());
        let keys = [
            ("transforms", "c"),
            ("transforms.c.type", "Conform$Value"),
            ("transforms.c.schema.text", &schema.to_string()),
        ];
        let input = Input::Avro(Schema::parse(&schema.to_string()).unwrap());
        let mut plan = Chain::from_config(keys).unwrap().plan("t", Input::Bytes, input);
        let datums: Vec<_> = (0..20).map(|_| generator.datum(&schema)).collect();
        let mut out = Vec::new();
        for datum in &datums {
            out = value(&mut plan, datum).unwrap().unwrap();
            assert_eq!(
                codec.decode(&out).map(|tree| plain(&tree)),
                codec.decode(datum).map(|tree| plain(&tree)),
                "seed {seed}"
            );
        }
        out.reserve(1 << 20);
        let pass = || {
            for datum in &datums {
                plan.apply(Record::new(None, Some(datum))).unwrap().unwrap().write(Part::Value, &mut out).unwrap();
            }
        };
        assert_eq!(allocation_counter::measure(pass).count_total, 0, "seed {seed}");
    }
}
