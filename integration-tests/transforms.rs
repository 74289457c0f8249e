//! The transforms that reach beyond one record's bytes: headers, routes and masks, through the binary.

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::{chain, path, record};
use serde_json::Value;

use crate::support::{Folder, Stage, avro, reschema};

fn job(steps: &[&str]) -> String {
    chain(steps).into_iter().collect::<Value>().to_string()
}

#[test]
fn the_manual_has_a_row_for_each_transform_as_the_parser_knows_it() {
    let manual = std::fs::read_to_string(path("docs/transforms.md")).unwrap();
    let listed = reschema("transforms --format json").expect(0, &[]).json();
    for entry in
        [&listed["transforms"], &listed["predicates"]].into_iter().flat_map(|entries| entries.as_array().unwrap())
    {
        let options: Vec<_> = entry["options"]
            .as_array()
            .unwrap()
            .iter()
            .map(|option| format!("`{}`", option.as_str().unwrap()))
            .collect();
        let name = entry["name"].as_str().unwrap();
        let mark = if entry["per_part"] == true { " †" } else { "" };
        let row = format!("| `{name}`{mark} | {} | {} |", options.join(", "), entry["summary"].as_str().unwrap());
        assert!(manual.contains(&row), "the manual lacks\n{row}");
    }
}

#[test]
fn topics_that_records_name_get_their_history_and_headers_and_can_be_verified() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("daily", 1, &[]);
    let frames = ["int", "long"].map(|ty| stage.register("daily-value", &record("R", &[("n", &format!("\"{ty}\""))])));
    let on_day = |day: i64| CapturedRecord {
        timestamp: 1 + day * 86_400_000,
        headers: vec![("old".into(), None)],
        ..avro("daily", &frames[1], &[0x54])
    };
    stage.produce(&[on_day(1), on_day(2), on_day(1)]);
    let steps = [
        "TimestampRouter",
        "HeaderFrom$Value fields=n headers=n operation=copy",
        "DropHeaders headers=old",
        "InsertField$Value offset.field=at!",
    ];
    stage.folder.write("job", job(&steps));
    let job = "-c job --name daily --topics daily --to out.${topic}";
    stage
        .run(&format!("plan {job} --sample 1"))
        .expect(0, &["routed-by-data", "create 0 topics", r#"{"n":42,"at":0}"#]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let copies = stage.read("out.daily-19700102");
    assert_eq!(
        copies.iter().map(|copy| copy.value.as_ref().unwrap()[5..].to_vec()).collect::<Vec<_>>(),
        [[0x54, 0], [0x54, 4]]
    );
    assert_eq!((&copies[0].headers[0], copies[0].headers.len()), (&("n".into(), Some(b"42".to_vec())), 2));
    assert_eq!((stage.history("out.daily-19700103-value").len(), stage.partitions("out.daily-19700101")), (2, 0));
    stage.run(&format!("verify {job}")).expect(0, &["3 records matched"]);
    stage.commit("daily-reader", "daily", &[2]);
    stage.run(&format!("offsets {job} --group daily-reader")).expect(0, &["daily:0:2", "would commit 2 offsets"]);
}

#[test]
fn a_mask_that_matches_nothing_lets_no_record_through() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let schema = record("R", &[("mail", r#""string""#)]);
    for (topic, subject) in [("secret", "secret-value"), ("unlisted", "elsewhere")] {
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(topic, &stage.register(subject, &schema), b"\x02a")]);
        stage.folder.write("job", job(&["MaskField$Value fields=email"]));
        stage
            .run(&format!("run -c job --name {topic} --topics {topic} --to out.{topic} --until-end"))
            .expect(1, &["mask-matches-nothing", "`email`"]);
        assert_eq!(stage.read(&format!("out.{topic}")), []);
    }
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead";
    stage
        .run(&format!("plan -c job --topics secret --to out.secret {letters}"))
        .expect(1, &["mask-matches-nothing", "dead-letters-unmasked"]);

    let folder = Folder::new();
    folder
        .write("job", job(&["MaskField$Value fields=email"]))
        .write("in.json", r#"{"mail":"a"}"#)
        .write("s.avsc", schema);
    folder.run("schema -c job s.avsc").expect(1, &["mask-matches-nothing"]);
    folder.run("file -c job in.json out.json").expect(1, &["mask-matches-nothing"]);
    assert!(!folder.path("out.json").exists());
}
