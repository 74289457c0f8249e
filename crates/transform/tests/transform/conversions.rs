//! What `Conform` makes of single values. Nothing may be rounded or cut.

use super::*;

pub fn ty(name: &str) -> String {
    let logical = |base: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#);
    match name.split(['(', ',', ')']).collect::<Vec<_>>()[..] {
        ["decimal", precision, scale, _] => {
            format!(r#"{{"type":"bytes","logicalType":"decimal","precision":{precision},"scale":{scale}}}"#)
        }
        ["money"] => r#"{"type":"fixed","name":"M","size":4,"logicalType":"decimal","precision":9,"scale":2}"#.into(),
        ["fixed", size, _] => format!(r#"{{"type":"fixed","name":"F","size":{size}}}"#),
        ["enum", ref symbols @ .., _] => json!({"type": "enum", "name": "E", "symbols": symbols}).to_string(),
        ["variable"] => record("io.debezium.data.VariableScaleDecimal", &[("scale", INT), ("value", r#""bytes""#)]),
        ["int8"] => r#"{"type":"int","connect.type":"int8"}"#.into(),
        ["MicroTimestamp"] => r#"{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}"#.into(),
        ["date" | "time-millis"] => logical("int"),
        ["uuid"] => logical("string"),
        _ if name.contains('-') => logical("long"),
        _ => format!(r#""{name}""#),
    }
}

/// Values are as [`Codec`] has them: a time is its count, and bytes are numbers going in and hex coming out.
fn convert(old: &str, new: &str, options: &str, input: &Value) -> Result<Value, String> {
    let old = record("R", &[("a", &ty(old))]);
    let new = record("R", &[("a", &ty(new))]);
    migrate(&mut plan(&[&conform(&new, options)], &old), &old, &json!({ "a": input })).map(|output| output["a"].clone())
}

#[test]
fn values_that_fit_are_converted() {
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    for (old, new, input, expected) in [
        ("int", "long", json!(-5), json!(-5)),
        ("long", "int", json!(i32::MIN), json!(i32::MIN)),
        ("int", "int8", json!(-128), json!(-128)),
        ("long", "double", json!(1_i64 << 60), json!((1_i64 << 60) as f64)),
        ("int", "float", json!(1 << 24), json!(16_777_216.0)),
        ("float", "double", json!(0.5), json!(0.5)),
        ("double", "float", json!(0.25), json!(0.25)),
        ("double", "long", json!(3.0), json!(3)),
        ("string", "bytes", json!("a"), json!("61")),
        ("bytes", "string", json!([97]), json!("a")),
        ("bytes", "fixed(2)", json!([1, 2]), json!("0102")),
        ("string", "uuid", json!(uuid), json!(uuid)),
        ("string", "enum(A,B)", json!("B"), json!("B")),
        ("enum(A,B)", "string", json!("B"), json!("B")),
        ("enum(A,B)", "enum(B,C)", json!("B"), json!("B")),
        ("decimal(4,1)", "decimal(9,3)", json!([0xff]), json!("9c")),
        ("decimal(9,3)", "decimal(4,1)", json!([0x00, 0xc8]), json!("02")),
        ("decimal(9,1)", "money", json!([0xff]), json!("fffffff6")),
        ("decimal(9,2)", "decimal(50,42)", json!([1]), json!("1d6329f1c35ca4bfabb9f5610000000000")),
        ("decimal(9,8)", "string", json!([12]), json!("0.00000012")),
        ("decimal(9,2)", "int", json!([100]), json!(1)),
        ("decimal(9,2)", "double", json!([10]), json!(0.1)),
        ("variable", "decimal(9,2)", json!({"scale": -1, "value": [3]}), json!("0bb8")),
        ("variable", "string", json!({"scale": -2, "value": [3]}), json!("300")),
        ("string", "decimal(3,0)", json!("1.28e2"), json!("0080")),
        ("string", "decimal(3,2)", json!("-0.000"), json!("00")),
        ("int", "decimal(3,2)", json!(1), json!("64")),
        ("double", "decimal(3,2)", json!(0.1), json!("0a")),
        ("float", "decimal(12,0)", json!(2_147_483_648.0), json!("0080000000")),
        ("double", "decimal(20,0)", json!(2_f64.powi(63)), json!("008000000000000000")),
        ("decimal(12,0)", "float", json!([0, 128, 0, 0, 0]), json!(2_147_483_648.0)),
        ("timestamp-millis", "timestamp-micros", json!(-1), json!(-1000)),
        ("MicroTimestamp", "timestamp-millis", json!(5000), json!(5)),
        ("date", "timestamp-millis", json!(1), json!(86_400_000)),
        ("time-micros", "time-millis", json!(2000), json!(2)),
        ("timestamp-micros", "string", json!(-1), json!("1969-12-31T23:59:59.999999Z")),
        ("string", "timestamp-millis", json!("1970-01-01T01:00:00.5+01:00"), json!(500)),
        ("string", "local-timestamp-millis", json!("1970-01-01 00:00:01"), json!(1000)),
        ("string", "date", json!("1500-03-01"), json!(-171_605)),
        ("string", "time-millis", json!("00:00:59.060"), json!(59_060)),
    ] {
        assert_eq!(convert(old, new, "", &input), Ok(expected), "{input} from {old} to {new}");
    }
}

#[test]
fn values_that_do_not_fit_are_bad_records_that_name_their_field() {
    for (old, new, input, expected) in [
        ("long", "int", json!(1_i64 << 31), "too large"),
        ("int", "int8", json!(128), "too large"),
        ("long", "double", json!((1_i64 << 53) + 1), "rounded"),
        ("long", "double", json!(i64::MAX), "rounded"),
        ("int", "float", json!((1 << 24) + 1), "rounded"),
        ("double", "float", json!(0.1), "rounded"),
        ("decimal(9,0)", "float", json!(123_456_790_i32.to_be_bytes()), "rounded"),
        ("decimal(11,2)", "float", json!(12_345_679_000_i64.to_be_bytes()), "rounded"),
        ("double", "long", json!(0.5), "fraction"),
        ("double", "long", json!(1e19), "too large"),
        ("bytes", "string", json!([0xff]), "UTF-8"),
        ("bytes", "fixed(2)", json!([1]), "size"),
        ("string", "uuid", json!("x"), "UUID"),
        ("string", "enum(A,B)", json!("a"), "not a symbol"),
        ("enum(A,B)", "enum(B,C)", json!("A"), "not a symbol"),
        ("decimal(9,3)", "decimal(9,2)", json!([1]), "rounded"),
        ("decimal(9,0)", "decimal(3,1)", json!([100]), "precision"),
        ("string", "decimal(9,2)", json!("1e999999999"), "precision"),
        ("string", "decimal(9,2)", json!("1,5"), "not a number"),
        ("timestamp-micros", "timestamp-millis", json!(1001), "cut"),
        ("timestamp-millis", "timestamp-nanos", json!(i64::MAX), "too large"),
        ("timestamp-millis", "date", json!(1), "cut"),
        ("timestamp-millis", "string", json!(i64::MAX), "outside"),
        ("string", "timestamp-millis", json!("1970-01-01T00:00:00"), "no offset"),
        ("string", "timestamp-millis", json!("1970-01-01T00:00:00.0001Z"), "cut"),
        ("string", "timestamp-millis", json!("2016-12-31T23:59:60Z"), "leap second"),
        ("string", "local-timestamp-millis", json!("1970-01-01T00:00:00Z"), "has an offset"),
        ("string", "date", json!("2023-02-29"), "ISO 8601"),
        ("string", "time-millis", json!("10:00:00+02:00"), "ISO 8601"),
    ] {
        let error = convert(old, new, "", &input).unwrap_err();
        assert_has(&error, "the value cannot be converted: `a` ");
        assert_has(&error, expected);
    }
}

#[test]
fn types_that_mean_different_things_are_refused_or_warned_of() {
    let step = |new: &str| conform(&record("R", &[("a", &ty(new))]), "");
    let old = |old: &str| record("R", &[("a", &ty(old))]);
    for (from, to) in
        [("int", "string"), ("string", "int"), ("time-millis", "date"), ("int", "boolean"), ("fixed(1)", "fixed(2)")]
    {
        assert_eq!(refusal(&[&step(to)], &old(from)).code(), "wrong-type", "{from} to {to}");
    }
    for (from, to) in [("long", "timestamp-millis"), ("MicroTimestamp", "timestamp-micros"), ("bytes", "decimal(4,2)")]
    {
        assert_eq!(outcome(&[&step(to)], &old(from)).warnings()[0].code(), "meaning-assumed", "{from} to {to}");
    }
    assert_eq!(outcome(&[&step("enum(A)")], &old("enum(A,B)")).warnings()[0].code(), "missing-symbol");
}

#[test]
fn symbols_map_names() {
    for (old, new, symbols, input, expected) in [
        ("string", "enum(A,B)", "in:stock:B", json!("in:stock"), "B"),
        ("string", "enum(A,B)", "x:B", json!("A"), "A"),
        ("string", "enum(A,B)", "x:B,*:A", json!("y"), "A"),
        ("enum(A,B)", "enum(A,B)", "A:B,B:A", json!("A"), "B"),
        ("enum(A,B)", "string", "A:active", json!("A"), "active"),
        ("enum(A,B)", "string", "A:active", json!("B"), "B"),
        ("int", "enum(A,B)", "0:A,1:B", json!(1), "B"),
    ] {
        assert_eq!(convert(old, new, &format!("symbols.a={symbols}"), &input), Ok(json!(expected)));
    }
}

#[test]
fn no_conversion_allocates() {
    let long_decimal = json!([&[1][..], &[0; 60]].concat());
    for (old, new, input) in [
        ("decimal(200,127)", "decimal(300,130)", long_decimal.clone()),
        ("decimal(200,127)", "string", long_decimal),
        ("double", "decimal(30,20)", json!(0.123_456_789_012_345_67)),
        ("string", "timestamp-micros", json!("2024-02-29T12:00:00.000001+01:00")),
        ("timestamp-micros", "string", json!(1)),
        ("string", "enum(A,B)", json!("B")),
    ] {
        let mut plan = plan(&[&conform(&ty(new), "")], &ty(old));
        let datum = Codec::new(&ty(old)).encode(&input);
        let mut out = Vec::with_capacity(1000);
        let mut pass = || {
            plan.apply(Record::new(None, Some(&datum))).unwrap().unwrap().write(Part::Value, &mut out).unwrap();
        };
        pass();
        assert_eq!(allocation_counter::measure(pass).count_total, 0, "{old} to {new}");
    }
}
