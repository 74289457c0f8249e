//! `plan`: what it shows, that it writes nothing, and that `run` does just that.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_schema_model::Level;
use reschema_testkit::{Generator, path, record};
use serde_json::{Value, json};

use crate::support::{
    SERVICES, Stage, ask_java, assert_shape, assert_snapshot, class_path, job_file, run_python, succeed,
};

/// Set `UPDATE_SNAPSHOTS` to accept a change, and read the difference.
#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn codes(report: &Value) -> BTreeSet<String> {
    let name = |finding: &Value| {
        format!("{} {}", finding["topic"].as_str().unwrap_or("job"), finding["code"].as_str().unwrap())
    };
    items(&report["findings"]).iter().map(name).collect()
}

#[test]
fn both_captures_are_planned_repaired_and_compiled() {
    let stage = Stage::new();
    let tables = stage.load("shop-jdbc", "p.");
    let _ = stage.load("shop-debezium", "p.");
    let subjects = stage.registry.subjects().unwrap();
    let jdbc = r"--topics-regex p\.shop-.* --to new.${topic}";
    let debezium = r"--topics-regex p\.shop\..* --to new.${topic}";
    assert_snapshot("jdbc.txt", &stage.run(&format!("plan {jdbc} --namespace com.shop")).expect(0, &[]).out);
    assert_snapshot(
        "debezium.txt",
        &stage.run(&format!("plan {debezium} --flatten --namespace com.shop --strict")).expect(1, &[]).out,
    );
    assert_snapshot(
        "detail.txt",
        &stage.run("plan --topics p.shop.public.page_views --to new.views --flatten --detail").expect(0, &[]).out,
    );
    let looked = stage.run(&format!("plan {debezium} --flatten --scan --sample 1 --format json")).expect(0, &[]).json();
    let sum =
        |key: &str| items(&looked["topics"]).iter().map(|topic| topic["scan"][key].as_u64().unwrap()).sum::<u64>();
    assert_eq!([sum("records"), sum("tombstones"), sum("bad")], [430, 40, 0]);
    assert!(items(&looked["topics"]).iter().all(|topic| items(&topic["samples"]).len() == 1));

    stage.folder.write("jdbc", std::fs::read(path("examples/jobs/repair.properties")).unwrap());
    stage
        .folder
        .write("debezium", job_file(&["Flatten$Value", "SetSchemaMetadata$Value schema.namespace=com.${topic}"]));
    stage.run(&format!("plan -c jdbc {jdbc} --strict --export schemas")).expect(0, &[]);
    stage.run(&format!("plan -c debezium {debezium} --export schemas")).expect(0, &[]);
    assert_eq!((stage.registry.subjects().unwrap(), stage.partitions("new.p.shop-orders")), (subjects, 0));

    let files: Vec<_> =
        stage.folder.list("schemas").iter().map(|file| stage.folder.path("schemas").join(file)).collect();
    assert_eq!(files.len(), 17);
    let sources = ask_java([json!({ "ask": "generate", "files": files, "into": stage.folder.path("java") })]).remove(0);
    assert!(items(&sources).len() >= 17);
    succeed(
        Command::new("javac")
            .args(["-proc:none", "-cp", &class_path(&SERVICES)])
            .args(items(&sources).iter().map(|source| source.as_str().unwrap())),
    );

    stage.run(&format!("run -c jdbc {jdbc} --until-end")).expect(0, &[]);
    let mut questions = String::new();
    for topic in tables {
        let subject = format!("new.{topic}-value");
        let versions = stage
            .registry
            .versions(&subject)
            .unwrap()
            .into_iter()
            .map(|number| stage.registry.version(&subject, number).unwrap().unwrap());
        let schemas: BTreeMap<_, _> =
            versions.map(|version| (version.id.to_be_bytes().to_vec(), version.schema.text)).collect();
        for (before, after) in stage.read(&topic).into_iter().zip(stage.read(&format!("new.{topic}"))) {
            let before = before.value.unwrap();
            let after = after.value.unwrap();
            assert_eq!(before[5..], after[5..]);
            questions += &format!("{}\n", json!({ "schema": schemas[&after[1..5]], "hex": hex::encode(&after[5..]) }));
        }
    }
    assert!(run_python("read_decimals.py", &questions).trim().parse::<u32>().unwrap() > 400);
}

#[test]
fn every_problem_is_reported_at_once() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let int = r#""int""#;
    let text = r#""string""#;
    let nested = |name: &str, leaf: &str| record(name, &[("a", &record(&format!("{name}In"), &[("b", leaf)]))]);
    let histories = [
        ("all-clash", vec![record("C", &[("a", &record("A", &[("b", int)])), ("a_b", int)])]),
        ("all-cycle", vec![record("L", &[("next", r#"["null","L"]"#)])]),
        ("all-history", vec![record("H", &[("n", int)]), record("H", &[("n", text)])]),
        ("all-unfit", vec![record("U", &[])]),
        ("all-claims", vec![record("x.ConnectDefault", &[("id", int)])]),
        ("all-rates", vec![record("x.ConnectDefault", &[("pct", int)])]),
        ("all-moved", vec![nested("M", int), record("M", &[("a_b", int)])]),
        (
            "all-list",
            vec![record(
                "T",
                &[
                    ("tags", r#"{"type":"array","items":"int"}"#),
                    ("o", &format!(r#"["null",{}]"#, record("O", &[("n", r#"["null","int"]"#)]))),
                ],
            )],
        ),
        ("all-keyed", vec![record("K", &[])]),
        ("all-bare", vec![]),
    ];
    for (topic, history) in &histories {
        stage.create(topic, 2, &[]);
        stage.registry.set_level(&format!("{topic}-value"), Level::None).unwrap();
        history.iter().for_each(|schema| drop(stage.register(&format!("{topic}-value"), schema)));
    }
    stage.register("all-keyed-key", &nested("Key", int));
    stage.registry.set_level("to.all-history-value", Level::Backward).unwrap();
    stage.create("to.all-unfit", 1, &[]);
    let framed = |value: &[u8]| CapturedRecord {
        topic: "all-claims".into(),
        timestamp: 1,
        value: Some(value.to_vec()),
        ..Default::default()
    };
    let foreign = stage.register("all-rates-value", &histories[5].1[0]);
    stage.produce(&[framed(&[&foreign[..], &[2]].concat()), framed(b"plain"), framed(&[0, 0, 0, 9, 9, 2])]);
    stage.folder.write(
        "job",
        job_file(&["Flatten$Value keep.nested=nope", "Flatten$Key", "RegexRouter regex=all replacement=x"]),
    );

    registry.take_requests();
    let command = "plan -c job --topics-regex all-.* --to to.${topic} --namespace com.shop --scan";
    let report = stage.run(&format!("{command} --format json")).expect(1, &[]).json();
    assert_shape("plan", &report);
    let expected = [
        "all-bare no-subject",
        "all-claims bad-records",
        "all-claims name-with-several-shapes",
        "all-claims stale-latest",
        "all-claims unlisted-schema",
        "all-clash flat-name-collision",
        "all-cycle recursive-type",
        "all-history incompatible-history",
        "all-keyed key-bytes-change",
        "all-list absence-lost",
        "all-list not-flat",
        "all-moved source-path-changed",
        "all-moved versions-collapse",
        "all-rates name-with-several-shapes",
        "all-unfit unfit-target",
        "job matches-nothing",
    ];
    assert_eq!(codes(&report), expected.map(String::from).into());
    let scan = &items(&report["topics"])[1]["scan"];
    assert_eq!(
        json!([scan["records"], scan["unframed"], scan["bad"], scan["ids"][1]]),
        json!([3, 1, 2, {"part": "value", "id": "2313", "records": 1, "missing": true}])
    );
    assert!(registry.take_requests().iter().all(|request| request.starts_with("GET ")));
    assert_snapshot(
        "problems.txt",
        &stage.run(command).expect(1, &[]).out.replace(&registry.url(), "REGISTRY").replace(&stage.kafka, "KAFKA"),
    );
    assert!(
        codes(&stage.run("plan --topics all-rates --namespace n --format json").expect(1, &[]).json())
            .contains("all-rates loop")
    );

    let documented = std::fs::read_to_string(path("docs/plan.md")).unwrap();
    assert!(expected.iter().all(|problem| documented.contains(&format!("`{}`", problem.split_once(' ').unwrap().1))));
}

#[test]
fn run_registers_what_plan_predicts() {
    let chains: [&[&str]; 4] = [
        &["Flatten$Value", "Flatten$Key"],
        &["SetSchemaMetadata$Value schema.name=a.${topic}", "RepairSchema$Value"],
        &["ExtractField$Value field=kept", "RenameTypes$Key regex=gen(.*) replacement=new$1"],
        &["RegexRouter regex=(.*)[0-9] replacement=$1", "Flatten$Value"],
    ];
    let topics: Vec<_> = (0..24).map(|number| format!("drawn-{number}")).collect();
    let mut actions = BTreeSet::new();
    for (round, steps) in chains.into_iter().enumerate() {
        let registry = RegistryServer::start().unwrap();
        let stage = Stage::with_registry(&registry.url());
        for (seed, topic) in topics.iter().enumerate() {
            if round == 0 {
                stage.create(topic, 1, &[]);
            }
            for (part, subject) in [format!("{topic}-key"), format!("{topic}-value")].into_iter().enumerate() {
                let mut generator = Generator::new((1000 * part + 100 * round + seed) as u64);
                stage.registry.set_level(&subject, Level::None).unwrap();
                let mut schema = generator.schema();
                schema["fields"].as_array_mut().unwrap().push(json!({"name": "kept", "type": ["null", "int"]}));
                for version in 0..generator.rng.usize(..5) {
                    let field = match generator.rng.u32(..5) {
                        0 => json!({"name": format!("n{version}"), "type": "int"}),
                        _ => json!({"name": format!("n{version}"), "type": "int", "default": 0}),
                    };
                    schema["fields"].as_array_mut().unwrap().push(field);
                    stage.register(&subject, &schema.to_string());
                }
            }
        }
        // A subject with a level of its own is not given the source's breaks.
        for topic in topics.iter().step_by(3) {
            stage.registry.set_level(&format!("r{round}.{topic}-value"), Level::BackwardTransitive).unwrap();
        }
        stage.folder.write("job", job_file(steps));
        let level = if round == 3 { "NONE" } else { "BACKWARD" };
        let job = format!(
            "-c job --name drawn --topics-regex drawn-.* --to r{round}.${{topic}} --set target.compatibility={level} --format json"
        );
        let plan = stage.run(&format!("plan {job}"));
        let run = stage.run(&format!("run {job} --until-end")).expect(plan.status.unwrap(), &[]).json();
        let plan = plan.json();

        let mut predicted = BTreeMap::<String, Vec<String>>::new();
        for (topic, ran) in items(&plan["topics"]).iter().zip(items(&run["topics"])) {
            assert_eq!((&topic["topic"], &topic["paused"]), (&ran["topic"], &ran["paused"]));
            for version in items(&topic["versions"]) {
                actions.insert(version["action"].to_string());
                if version["action"] == "register" {
                    predicted
                        .entry(version["subject"].as_str().unwrap().into())
                        .or_default()
                        .push(version["schema"].as_str().unwrap().into());
                }
            }
        }
        let subjects = stage.registry.subjects().unwrap().into_iter().filter(|subject| subject.starts_with('r'));
        assert!(
            !predicted.is_empty()
                && predicted == subjects.map(|subject| (subject.clone(), stage.history(&subject))).collect(),
            "round {round}"
        );
        assert!(!stage.run(&format!("plan {job}")).out.contains(r#""action": "register""#));
    }
    assert_eq!(actions.len(), 4, "{actions:?}");
}

#[test]
fn the_detail_shows_types_masks_and_inlined_references() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("detailed", 1, &[]);
    stage.register("money", &record("Money", &[("cents", r#""long""#)]));
    let schema = record(
        "R",
        &[("id", r#""int""#), ("mail", r#""string""#), ("price", r#""Money""#), ("price_cents", r#""string""#)],
    );
    let references = json!([{ "name": "Money", "subject": "money", "version": 1 }]);
    let body = json!({ "schema": schema, "references": references });
    crate::support::call(&stage.registry, "POST", "/subjects/detailed-value/versions", body);
    stage.folder.write("job", job_file(&["Cast$Value spec=id:int64", "MaskField$Value fields=mail"]));
    let plan = "plan -c job --topics detailed --to out.detailed --detail";
    let lines = [
        "1 converted, 1 masked",
        "value  id: int -> long",
        "value  mail (masked)",
        "ref    Money (inlined from money v1)",
    ];
    let shown = stage.run(plan).expect(0, &lines).out;
    assert!(!shown.contains("added") && !shown.contains("removed"), "{shown}");
    let report = stage.run(&format!("{plan} --format json")).expect(0, &[]).json().to_string();
    assert!(report.contains(r#"{"field":"id","from_type":"int","to_type":"long","masked":false}"#), "{report}");
    assert!(report.contains(r#""inlined":["Money"]"#), "{report}");
}
