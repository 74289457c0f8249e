//! What counts as a difference, and what does not.

use reschema_schema_model::Level;
use reschema_testkit::record;
use reschema_wire::{Reference, SchemaText};
use serde_json::json;

use crate::support::{Pair, assert_shape, call, one, protobuf};

#[test]
fn each_kind_of_difference_is_found_and_another_spelling_is_none() {
    let [a, b, c] = ["int", "long", "double"].map(|ty| one("R", ty));
    let [spelled, respelled] = [r#"{"type":"int","a":1,"b":2}"#, r#"{ "b":2, "type":"int", "a":1 }"#];
    let pair = Pair::new([
        &[
            ("first", 1, &a),
            ("longer", 1, &a),
            ("order", 1, &a),
            ("order", 2, &b),
            ("changed", 1, &a),
            ("same", 7, spelled),
            ("gap", 2, &b),
            ("deleted", 1, &a),
            ("deleted", 2, &b),
            ("level", 1, &a),
        ],
        &[
            ("second", 1, &a),
            ("longer", 1, &a),
            ("longer", 2, &b),
            ("order", 2, &b),
            ("order", 1, &a),
            ("changed", 3, &c),
            ("same", 8, respelled),
            ("gap", 1, &a),
            ("gap", 2, &b),
            ("deleted", 1, &a),
            ("deleted", 2, &b),
            ("level", 1, &a),
        ],
    ]);
    let source = &pair.source;
    let target = &pair.target;
    target.soft_delete("gap", 1).unwrap();
    call(target, "DELETE", "/subjects/gap/versions/1?permanent=true", json!(null));
    target.soft_delete("deleted", 1).unwrap();
    target.set_level("level", Level::Full).unwrap();
    target.set_level("same", Level::Backward).unwrap();
    for (registry, comment, option, owner) in [(source, "// one\n", "a", "x"), (target, "", "b", "y")] {
        registry.register("proto-same", &protobuf(&format!("{comment}message M {{ int32 n = 1; }}"))).unwrap();
        registry
            .register("proto", &protobuf(&format!("message M {{ int32 n = 1 [json_name = \"{option}\"]; }}")))
            .unwrap();
        let mut owned = SchemaText::new(&a);
        owned.metadata = Some(json!({ "properties": { "owner": owner } }).to_string());
        registry.register("owned", &owned).unwrap();
    }
    let mut referring = SchemaText::new(one("User", "R"));
    referring.references.push(Reference { name: "R".into(), subject: "longer".into(), version: 1 });
    source.register("user", &referring).unwrap();
    target.register("user", &SchemaText::new(record("User", &[("n", &a)]))).unwrap();

    let expected = [
        "changed schema",
        "deleted deleted",
        "first subject",
        "level level",
        "longer version",
        "order order",
        "owned metadata",
        "proto schema",
        "second subject",
        "user references",
    ];
    assert_eq!(pair.differences(source.url()), expected);
    pair.pull("saved").expect(0, &[]);
    assert_eq!(pair.differences("saved"), expected);
    assert_eq!(pair.differences("saved --set subjects.regex=same|gap"), [""; 0]);
    assert_eq!(pair.differences("saved --set subjects.regex=same|gap --ids"), ["gap number", "same id"]);
    assert_shape("diff", &pair.folder.run(&format!("registry diff saved {} --format json", target.url())).json());
    pair.folder
        .run(&format!("registry diff saved {}", target.url()))
        .expect(1, &["only B has this version", "10 differences"]);
    pair.folder.run("registry diff saved saved --set subjects.regex=typo").expect(2, &["matches no subject"]);
    let mistyped = pair.folder.run("registry diff saved me:hunter2@localhost").expect(2, &["B is neither a URL"]);
    assert!(!mistyped.err.contains("hunter2"));
}

#[test]
fn another_default_level_is_one_difference_and_each_side_has_its_own_login() {
    let schema = one("R", "int");
    let pair = Pair::new([&[("a", 1, &schema), ("b", 1, &schema)]; 2]);
    call(&pair.target, "PUT", "/config", json!({ "compatibility": "NONE" }));
    pair.servers[0].require_authorization("Bearer one");
    pair.servers[1].require_authorization("Bearer two");
    let side = |name, url, token| {
        format!("{name}.schema.registry.url={url}\n{name}.schema.registry.bearer.auth.token={token}\n")
    };
    pair.folder.write("job", side("source", pair.source.url(), "one") + &side("target", pair.target.url(), "two"));
    assert_eq!(pair.differences(&format!("-c job {}", pair.source.url())), ["* level"]);
}

#[test]
fn long_numbers_are_compared_exactly_and_what_is_not_compared_is_said() {
    let pair = Pair::new([&[], &[]]);
    let diff = || pair.folder.run(&format!("registry diff {} {}", pair.source.url(), pair.target.url()));
    diff().expect(0, &["neither side has a subject"]);
    for (registry, digit) in [(&pair.source, 0), (&pair.target, 1)] {
        let mut schema = SchemaText::new(format!(r#"{{"maximum":12345678901234567890123456789{digit}}}"#));
        schema.schema_type = "JSON".into();
        registry.register("a", &schema).unwrap();
    }
    assert!(!diff().expect(1, &["the schema differs"]).out.contains("settings-not-compared"));
    call(&pair.target, "PUT", "/mode/a", json!({ "mode": "READONLY" }));
    diff().expect(1, &["settings-not-compared"]);
}
