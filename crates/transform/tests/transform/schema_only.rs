//! Which chains change only a schema, and so can run in a proxy.

use reschema_testkit::{Generator, random_step};

use super::*;

const NAMESPACE: &str = "SetSchemaMetadata$Value schema.namespace=com.shop";

fn judge(chain: &Chain, part: Part, schema: &str) -> Result<Value, String> {
    match chain.schema_only_outcome("db-orders", part, &Schema::parse(schema).unwrap()) {
        Ok(outcome) => Ok(parse(&outcome.schema(part).unwrap().to_string())),
        Err(findings) => Err(findings[0].to_string()),
    }
}

fn order() -> String {
    let item = record("Item", &[("sku", &optional(TEXT)), ("qty", INT)]);
    let ship = record("Ship", &[("zip", INT), ("city", TEXT)]);
    let fields = [("id", LONG), ("ship", &optional(&ship)), ("items", &array(&item)), ("by_sku", &map(r#""Item""#))];
    record("Order", &fields)
}

fn with_predicate(predicate: &str, steps: &[&str]) -> Chain {
    let mut keys = reschema_testkit::chain(steps);
    keys.push(("predicates".into(), "p".into()));
    for word in predicate.split(' ') {
        let (option, value) = word.split_once('=').unwrap_or(("type", word));
        keys.push((format!("predicates.p.{option}"), value.into()));
    }
    Chain::from_config(keys).unwrap()
}

#[test]
fn new_names_and_new_nesting_keep_the_bytes() {
    let required = record("R", &[("a", &record("A", &[("b", INT), ("c", &optional(TEXT))])), ("d", INT)]);
    let tree = record("Node", &[("n", INT), ("children", &array(r#""Node""#))]);
    let renames = |pairs: &str| format!("ReplaceField$Value field.syntax.version=V2 renames={pairs}");
    for (steps, schema, shown) in [
        (&[NAMESPACE][..], &order(), "com.shop"),
        (&["RenameTypes$Value regex=(.*) replacement=x.$1"], &order(), r#""x""#),
        (&[&renames("id:number,ship.zip:ship.code")], &order(), "code"),
        (&[&renames("items[].qty:items[].count,by_sku[].qty:by_sku[].count")], &order(), "count"),
        (&[&renames("n:size,children[].n:children[].size")], &tree, "size"),
        (&[FLAT], &required, "a_c"),
        (&["HoistField$Value field=payload"], &order(), "payload"),
        (&["InsertField$Value topic.field=t", "ReplaceField$Value exclude=t", NAMESPACE], &order(), "com.shop"),
        (
            &["RegexRouter regex=db-(.*) replacement=$1", "SetSchemaMetadata$Value schema.name=${topic}"],
            &order(),
            "orders",
        ),
    ] {
        let rewritten = judge(&chain(steps), Part::Value, schema).unwrap_or_else(|why| panic!("{steps:?}: {why}"));
        assert_has(&rewritten.to_string(), shown);
    }
}

#[test]
fn a_step_that_changes_records_is_named_wherever_it_stands() {
    for (step, complaint) in [
        (FLAT, "rewrites the bytes of values"),
        ("Cast$Value spec=id:string", "rewrites the bytes of values"),
        ("ReplaceField$Value exclude=by_sku", "rewrites the bytes of values"),
        ("MaskField$Value field.syntax.version=V2 fields=items[].qty,by_sku[].qty", "rewrites the bytes of values"),
        ("InsertField$Value static.field=s static.value=x", "rewrites the bytes of values"),
        ("ValueToKey fields=id", "rewrites the bytes of keys"),
        ("InsertHeader header=h value.literal=x", "changes the headers of records"),
        ("DropHeaders headers=secret", "changes the headers of records"),
        ("Filter", "drops records"),
        ("TimestampRouter", "chooses a topic for each record"),
    ] {
        let why = judge(&chain(&[NAMESPACE, step, "SanitizeNames$Value"]), Part::Value, &order()).unwrap_err();
        assert_has(&why, &format!("the transform `t1` {complaint}"));
        assert_has(&why, "reschema run");
    }
}

#[test]
fn the_same_datum_in_another_framing_or_with_other_union_indexes_is_a_change() {
    let refusal = |step, schema: &str| judge(&chain(&[step]), Part::Value, schema).unwrap_err();
    assert_has(&refusal("HoistField$Value field=f", r#""bytes""#), "rewrites the bytes");
    assert_has(&refusal("ExtractField$Value field=f", &record("R", &[("f", r#""bytes""#)])), "rewrites the bytes");

    let swapped = conform(&record("R", &[("f", r#"["int","null"]"#)]), "");
    assert_has(&refusal(&swapped, &record("R", &[("f", &optional(INT))])), "rewrites the bytes");
    let reordered = conform(&record("R", &[("b", INT), ("a", INT)]), "");
    assert_has(&refusal(&reordered, &record("R", &[("a", INT), ("b", INT)])), "rewrites the bytes");
}

#[test]
fn every_kind_of_record_counts() {
    let guarded = format!("{NAMESPACE} predicate=p");
    for (predicate, step, complaint) in [
        ("RecordIsTombstone", "Filter predicate=p", "drops records"),
        ("HasHeaderKey name=h", &guarded, "different schemas"),
        ("FieldMatches$Value field=id values=1", &guarded, "different schemas"),
        ("FieldMatches$Key field=id values=1", &guarded, "different schemas"),
    ] {
        assert_has(&judge(&with_predicate(predicate, &[step]), Part::Value, &order()).unwrap_err(), complaint);
    }
    let elsewhere = with_predicate("TopicNameMatches pattern=other", &["Filter predicate=p", NAMESPACE]);
    assert_eq!(judge(&elsewhere, Part::Value, &order()).unwrap()["namespace"], "com.shop");
}

#[test]
fn a_key_is_judged_by_its_own_steps_and_by_those_that_replace_it() {
    assert_eq!(judge(&chain(&[FLAT, NAMESPACE]), Part::Key, &order()), Ok(parse(&order())));
    assert_has(&judge(&chain(&["ValueToKey fields=id"]), Part::Key, &order()).unwrap_err(), "bytes of keys");
}

#[test]
fn a_mask_that_misses_its_field_is_refused_although_it_changes_nothing() {
    let why = judge(&chain(&["MaskField$Value fields=crad"]), Part::Value, &order()).unwrap_err();
    assert_has(&why, "mask-matches-nothing");
}

/// Another decoder reads the old bytes under the new schema, and must get what the chain would have written.
#[test]
fn whatever_is_allowed_reads_as_its_copy_would() {
    let mut allowed = 0;
    let mut refused = 0;
    for seed in 0..1500 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let fields = schema["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap());
        let fields: Vec<_> = fields.collect();
        let steps: Vec<_> =
            (0..generator.rng.usize(1..3)).map(|number| random_step(&mut generator.rng, &fields, number)).collect();
        let steps: Vec<_> = steps.iter().map(String::as_str).collect();
        let Ok(rewritten) = judge(&chain(&steps), Part::Value, &schema.to_string()) else {
            refused += 1;
            continue;
        };
        allowed += usize::from(rewritten != schema);
        let codec = Codec::new(&rewritten.to_string());
        let mut plan = plan(&steps, &schema.to_string());
        for _ in 0..10 {
            let datum = generator.datum(&schema);
            let copy = value(&mut plan, &datum).unwrap().unwrap();
            let [old, new] = [datum, copy].map(|bytes| plain(&codec.decode(&bytes).unwrap()).to_string());
            assert_eq!(old, new, "seed {seed}: {steps:?}");
        }
    }
    assert!(allowed > 100 && refused > 500, "{allowed} allowed, {refused} refused");
}
