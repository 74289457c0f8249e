//! `check`: the registry's verdict, the readers', and every way in and out.

mod guide;
mod idl;
mod subjects;
mod topics;
mod trees;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use reschema_check::rules::{self, Impact};
use reschema_check::{EarlierVersion, violations};
use reschema_sandbox::RegistryServer;
use reschema_schema_model::{Level, Schema};
use reschema_testkit::{evolved_pair, json_lines, path, record};
use reschema_wire::{Reference, Registry, SchemaText};
use serde_json::{Value, json};

use crate::support::{Folder, Stage, ask_java, assert_shape, succeed};

const INT: &str = r#""int""#;
const LONG: &str = r#""long""#;

fn git(folder: &Folder, inside: &str, line: &str) {
    let identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"];
    succeed(Command::new("git").current_dir(folder.path(inside)).args(identity).args(line.split(' ')));
}

fn commit(folder: &Folder, inside: &str) {
    ["init -q", "add .", "commit -qm change"].into_iter().for_each(|line| git(folder, inside, line));
}

/// "rule subject" for each notice.
fn notices(report: &Value) -> Vec<String> {
    let line =
        |notice: &Value| format!("{} {}", notice["rule"].as_str().unwrap(), notice["subject"].as_str().unwrap_or("-"));
    report["notices"].as_array().unwrap().iter().map(line).collect()
}

fn decimal(precision: u32, scale: u32) -> String {
    record(
        "R",
        &[("amt", &format!(r#"{{"type":"bytes","logicalType":"decimal","precision":{precision},"scale":{scale}}}"#))],
    )
}

/// "subject rule path" for each finding.
fn findings(report: &Value) -> Vec<String> {
    let text = |member: &Value| member.as_str().unwrap().to_owned();
    let of_subject = |subject: &Value| {
        let all = subject["findings"].as_array().unwrap().iter();
        all.map(|finding| {
            format!("{} {} {}", text(&subject["subject"]), text(&finding["rule"]), text(&finding["path"]))
                .trim_end()
                .to_owned()
        })
        .collect::<Vec<_>>()
    };
    report["subjects"].as_array().unwrap().iter().flat_map(of_subject).collect()
}

#[test]
fn java_agrees_on_generated_pairs_and_confirms_every_example() {
    let mut questions = Vec::new();
    let mut claims = Vec::new();
    for seed in 0..7000 {
        let [writer, reader] = evolved_pair(seed).map(|schema| schema.to_string());
        let sound = |text: &str| Schema::parse(text).ok().filter(|schema| schema.flaws().is_empty());
        let Some((old, new)) = sound(&writer).zip(sound(&reader)) else { continue };
        let kinds: BTreeSet<_> = new.incompatibilities(&old).iter().map(|problem| problem.kind().as_str()).collect();
        let found = violations(&new, &[EarlierVersion { label: String::new(), schema: old }], Level::Backward);
        let examples = found.iter().filter_map(|finding| {
            let example = finding.example.as_ref()?;
            let read = example.read.as_ref().ok().map(|value| serde_json::from_str::<Value>(&value.to_string()).unwrap());
            Some(json!({ "hex": hex::encode(&example.datum), "path": finding.path, "fails": read.is_none(), "read": read }))
        });
        questions.push(
            json!({ "ask": "evolve", "writer": writer, "reader": reader, "examples": examples.collect::<Vec<_>>() }),
        );
        claims.push((kinds, found));
    }
    assert!(claims.len() >= 5000, "{}", claims.len());

    let mut shown = BTreeMap::<_, [u32; 2]>::new();
    let mut disagreements = Vec::new();
    for ((question, java), (kinds, found)) in questions.iter().zip(ask_java(questions.clone())).zip(claims) {
        let is_readable = found.iter().all(|finding| {
            finding.rule.impact != Impact::Refusal
                && ![rules::READER_FAILS, rules::UNION_BRANCH_RENAMED, rules::ALIAS_IGNORED].contains(&finding.rule)
        });
        let is_confirmed = java["unconfirmed"].as_array().unwrap().is_empty();
        if java["kinds"] != json!(kinds) || !is_confirmed || is_readable && !java["failure"].is_null() {
            disagreements.push(format!("{java} {kinds:?} {question}"));
        }
        found.iter().for_each(|finding| {
            shown.entry(finding.rule.name).or_default()[usize::from(finding.example.is_some())] += 1
        });
    }
    disagreements.sort_by_key(String::len);
    assert!(
        disagreements.is_empty(),
        "{} disagree:\n{}",
        disagreements.len(),
        disagreements[..disagreements.len().min(6)].join("\n")
    );
    for rule in [
        rules::TYPE_MISMATCH,
        rules::MISSING_DEFAULT,
        rules::MISSING_ENUM_SYMBOLS,
        rules::MISSING_UNION_BRANCH,
        rules::SCALE_CHANGED,
        rules::TIME_UNIT_CHANGED,
        rules::UNION_BRANCH_RENAMED,
        rules::ALIAS_IGNORED,
        rules::PROBABLE_RENAME,
        rules::LOSSY_PROMOTION,
    ] {
        assert!(shown.get(rule.name).is_some_and(|[without, with]| with > without), "{}: {shown:?}", rule.name);
    }
}

#[test]
fn every_vector_gets_confluents_verdict_and_reasons() {
    let folder = Folder::new();
    let cases = json_lines("vectors/compatibility.jsonl");
    for (index, case) in cases.iter().enumerate() {
        folder
            .write(&format!("new/{index:04}.avsc"), case["reader"].to_string())
            .write(&format!("old/{index:04}.avsc"), case["writer"].to_string());
    }
    let report = folder.run("check new --against old --rules registry --format json").expect(1, &[]).json();
    assert_eq!(report["subjects"].as_array().unwrap().len(), cases.len());
    for (ours, case) in report["subjects"].as_array().unwrap().iter().zip(&cases) {
        let kinds: BTreeSet<_> = ours["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["rule"].as_str().unwrap().to_uppercase().replace('-', "_"))
            .collect();
        assert_eq!(
            (&ours["accepted"], kinds),
            (&case["compatible"], serde_json::from_value(case["kinds"].clone()).unwrap()),
            "{case}"
        );
    }
}

#[test]
fn every_recorded_registration_is_foretold() {
    for scenario in ["compatibility", "compatibility-rules"] {
        let server = RegistryServer::start().unwrap();
        let folder = Folder::new();
        let registry = Registry::builder(&server.url()).build().unwrap();
        for exchange in json_lines(&format!("registry/{scenario}.jsonl")) {
            let segments: Vec<_> =
                exchange["path"].as_str().unwrap().split('?').next().unwrap().split('/').skip(1).collect();
            let schema = exchange["body"]["schema"].as_str().unwrap_or_default();
            let check = |subject: &str| {
                folder
                    .write("new", schema)
                    .run(&format!("check new --subject {subject} --rules registry --against {}", server.url()))
                    .status
            };
            match (exchange["method"].as_str().unwrap(), &segments[..]) {
                ("POST", ["subjects", subject, "versions"]) => {
                    assert_eq!(check(subject), Some(i32::from(exchange["status"] != 200)), "{exchange}");
                    registry.register(subject, &SchemaText::new(schema)).ok();
                }
                // This call ignores that a version is registered already, and a registration does not.
                ("POST", ["compatibility", _, subject, "versions"])
                    if !registry.lookup(subject, &SchemaText::new(schema)).is_ok_and(|found| found.is_some()) =>
                {
                    assert_eq!(
                        check(subject),
                        Some(i32::from(exchange["response"]["is_compatible"] != true)),
                        "{exchange}"
                    );
                }
                ("PUT", ["config", subject]) => exchange["body"]["compatibility"]
                    .as_str()
                    .into_iter()
                    .for_each(|level| registry.set_level(subject, level.parse().unwrap()).unwrap()),
                ("DELETE", ["subjects", subject, _, number]) => {
                    registry.soft_delete(subject, number.parse().unwrap()).unwrap()
                }
                _ => {}
            }
        }
    }
}

#[test]
fn the_audit_finds_the_changed_scale_and_the_renamed_column_in_the_captures() {
    let stage = Stage::new();
    for line in json_lines("captures/shop-debezium/schemas.jsonl") {
        stage.register(&format!("audit.{}", line["subject"].as_str().unwrap()), line["schema"].as_str().unwrap());
    }
    let audit = |table: &str| {
        stage
            .folder
            .run(&format!(
                "check --against {} --subject audit.shop.public.{table}-value --level BACKWARD --format json",
                stage.registry.url()
            ))
            .json()
    };
    let reports = ["customers", "orders", "OrderItems", "page_views", "products"].map(audit);
    let found: Vec<_> = reports.iter().flat_map(findings).map(|line| line.replace("audit.shop.public.", "")).collect();
    assert_eq!(
        found,
        ["page_views-value probable-rename before.came_from", "products-value decimal-scale-changed before.price"]
    );
    let subject = reports.iter().map(|report| &report["subjects"][0]).find(|subject| subject["safe"] == false).unwrap();
    let example = &subject["findings"][0]["example"];
    assert_eq!(json!([subject["accepted"], example["written"], example["read"]]), json!([true, "436.12", "4.3612"]));
}

#[test]
fn a_level_comes_from_the_subject_and_only_a_transitive_one_looks_past_the_latest() {
    let server = RegistryServer::start().unwrap();
    let folder = Folder::new();
    let stage = Stage::with_registry(&server.url());
    stage.register("m-value", &record("M", &[("a", INT)]));
    stage.register("m-value", &record("M", &[("a", INT), ("b", r#""int","default":0"#)]));
    folder.write("s/m-value.avsc", record("M", &[("a", INT), ("b", INT)])).write("s/fresh-value.avsc", INT);
    let command = format!("check s --against {}", server.url());
    folder.run(&command).expect(0, &["BACKWARD (the registry's default)", "fresh-value  new"]);
    stage.registry.set_level("m-value", Level::BackwardTransitive).unwrap();
    folder
        .run(&command)
        .expect(1, &["BACKWARD_TRANSITIVE (the subject's)", "at `b`", "reads data written with version 1", "refuses"]);
    folder.run(&format!("check --against {}", server.url())).expect(0, &["m-value  FULL_TRANSITIVE"]);
}

#[test]
fn a_chain_is_applied_first_and_credentials_go_only_to_their_own_registry() {
    let server = RegistryServer::start().unwrap();
    let other = RegistryServer::start().unwrap();
    let folder = Folder::new();
    Stage::with_registry(&server.url()).register("r-value", &record("a.R", &[("c", INT)]));
    [&server, &other].iter().for_each(|registry| registry.require_authorization("Basic bWU6aHVudGVyMg=="));
    folder.write("r-value.avsc", record("a.R", &[("c", INT)]));
    folder.write(
        "job",
        format!(
            "source.schema.registry.url={}\nsource.schema.registry.basic.auth.user.info=${{env:TEST_SECRET}}",
            server.url()
        ),
    );
    let command = format!("check r-value.avsc -c job --namespace b --strict --against {}", server.url());
    folder.run(&command).expect(
        1,
        &["warning full-name-changed", r#""aliases": ["a.R"]"#, "helps only readers that use the new", "accepts"],
    );
    folder.run(&format!("{command} --set transforms.namespace.schema.alias=true")).expect(0, &[]);
    folder.run(&command.replace(&server.url(), &other.url())).expect(2, &["401"]);
}

#[test]
fn references_come_from_flags_siblings_the_registry_and_git() {
    let server = RegistryServer::start().unwrap();
    let folder = Folder::new();
    let registry = Registry::builder(&server.url()).build().unwrap();
    let user = record("n.User", &[("p", r#""n.Part""#)]);
    let part = |ty: &str| record("n.Part", &[("x", ty)]);
    registry.register("parts", &SchemaText::new(part(INT))).unwrap();
    let mut referring = SchemaText::new(&user);
    referring.references.push(Reference { name: "n.Part".into(), subject: "parts".into(), version: 1 });
    registry.register("user", &referring).unwrap();
    folder.write("s/user.avsc", &user).write("lib/part.avsc", part(r#""string""#));
    let command = format!("check s/user.avsc --against {}", server.url());
    folder.run(&command).expect(0, &["unchanged"]);
    folder.run(&format!("{command} --ref lib")).expect(1, &["at `p.x`, int cannot be read as string"]);

    folder.write("s/part.avsc", part(INT));
    commit(&folder, "");
    folder.write("s/part.avsc", part(r#""boolean""#)).write("s/added.avsc", INT);
    let report = folder.run("check s --against git:HEAD --format json").expect(1, &[]).json();
    assert_shape("check", &report);
    assert_eq!(findings(&report), ["part type-mismatch x", "user type-mismatch p.x"]);
    assert_eq!(
        findings(&folder.run("check s/user.avsc --against git:HEAD --format json").json()),
        ["user type-mismatch p.x"]
    );
    folder.run("check s --against git:nowhere").expect(2, &["git:nowhere"]);
}

#[test]
fn every_format_tells_the_same_and_a_waiver_must_match() {
    let folder = Folder::new();
    let indented = |text: String| format!("{:#}", serde_json::from_str::<Value>(&text).unwrap());
    folder.write("old/a<b,c.avsc", decimal(9, 2)).write("new/a<b,c.avsc", indented(decimal(9, 4)));
    folder.write("old/broken.avsc", INT).write("new/broken.avsc", "{\n\"type\":\n");
    let command = "check new --against old --level FULL";
    folder.run(command).expect(
        1,
        &[
            "new/a<b,c.avsc:5: error decimal-scale-changed",
            r#""436.12" is read as "4.3612""#,
            "new/broken.avsc:3: error unreadable-schema",
            "2 errors",
        ],
    );
    folder
        .run(&format!("{command} --format github"))
        .expect(1, &["::error file=new/a<b%2Cc.avsc,line=5,title=decimal-scale-changed"]);
    let junit = folder.run(&format!("{command} --format junit")).expect(1, &[]).out;
    assert_eq!(ask_java([json!({ "ask": "junit", "xml": junit })]), [json!(["a<b,c", "broken"])]);
    folder
        .run("check new/a<b,c.avsc --against old --level FULL --rules registry")
        .expect(0, &["accepts", "not checked"]);

    folder
        .write("waivers", "# agreed\ndecimal-scale-changed a<b,c amt\r\nunreadable-schema * .\ndefault-changed * *\n");
    folder.run(&format!("{command} --waivers waivers")).expect(0, &["2 waived", "waivers:4: warning unused-waiver"]);
    folder.run(&format!("{command} --waivers waivers --strict")).expect(1, &[]);
    folder
        .write("waivers", "default-change * *")
        .run(&format!("{command} --waivers waivers"))
        .expect(2, &["line 1", "`default-changed`"]);
    folder.write("none/x", "").run("check old --against none --strict").expect(1, &["nothing-compared"]);
}

/// The manual's table has a row for each rule. Most have its name, a field's old type, and its new one.
#[test]
fn each_rule_of_the_manual_is_shown_by_its_example() {
    let folder = Folder::new();
    let manual = std::fs::read_to_string(path("docs/check.md")).unwrap();
    for rule in rules::ALL {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", rule.name))).expect(rule.name);
        // These take more than two schemas, and have tests of their own.
        if row.matches('|').count() < 5 {
            continue;
        }
        let cells: Vec<_> = row.split('|').skip(2).take(2).map(|cell| cell.trim().trim_matches('`')).collect();
        folder.write("old.avsc", record("R", &[("f", cells[0])])).write("new.avsc", record("R", &[("f", cells[1])]));
        let extra = match rule.name {
            "chain-fails" => "--flatten",
            "reader-fails" => "--level NONE",
            _ => "",
        };
        let report = folder.run(&format!("check new.avsc --against old.avsc --format json {extra}")).json();
        assert!(
            findings(&report).iter().any(|finding| finding.split(' ').nth(1) == Some(rule.name)),
            "{}: {report}",
            rule.name
        );
    }
}

#[test]
fn a_type_that_is_reused_at_forty_levels_is_walked_once() {
    let tower = |leaf: &str| {
        (0..40).fold(record("T", &[("x", leaf)]), |inner, level| {
            let name = if level == 0 { "T".to_owned() } else { format!("T{}", level - 1) };
            record(&format!("T{level}"), &[("a", &format!(r#"["null",{inner}]"#)), ("b", &format!("\"{name}\""))])
        })
    };
    let folder = Folder::new();
    folder.write("old.avsc", tower(INT)).write("new.avsc", tower(r#""string""#));
    folder.run("check new.avsc --against old.avsc --level FULL").expect(1, &["int cannot be read as string"]);
}
