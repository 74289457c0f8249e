//! Where the output may go.

use reschema_testkit::record;

use crate::support::{Stage, numbered, reschema, wait_until};

#[test]
fn a_loop_is_refused_before_anything_is_written() {
    let stage = Stage::new();
    stage.create("loop-a", 1, &[]);
    stage.register("loop-a-value", &record("A", &[]));
    for to in ["", "--to ${topic}-flat"] {
        stage
            .run(&format!("run --name loop --topics-regex loop-.* --namespace n {to}"))
            .expect(2, &["which it reads", "--to"]);
    }
    assert_eq!(
        (
            stage.partitions("loop-a-flat"),
            stage.history("loop-a-value").len(),
            stage.history("loop-a-flat-value").len()
        ),
        (0, 1, 0)
    );
}

#[test]
fn a_forgotten_target_is_one_message_with_a_count() {
    let stage = Stage::new();
    for topic in ["forgot-a", "forgot-b", "forgot-c", "forgot-d"] {
        stage.create(topic, 1, &[]);
        stage.register(&format!("{topic}-value"), &record("A", &[]));
    }
    let job = "--name forgot --topics-regex forgot-.* --namespace n";

    let plan = stage.run(&format!("plan {job}")).expect(1, &["3 more topics", "1 error in 4 topics, 0 warnings"]);
    assert_eq!(plan.out.matches("remedy:").count(), 1, "{}", plan.out);
    let run = stage.run(&format!("run {job}")).expect(2, &["which it reads", "4 of the job's topics"]);
    assert_eq!(run.err.matches("[loop]").count(), 1, "{}", run.err);
}

#[test]
fn a_new_target_is_like_its_source() {
    let stage = Stage::new();
    let settings =
        [("cleanup.policy", "compact,delete"), ("retention.ms", "999999999999999"), ("max.message.bytes", "3000000")];
    stage.create("like", 4, &[&settings[..], &[("message.timestamp.type", "LogAppendTime")]].concat());
    stage.run("run --name like --topics like --to out.like --until-end").expect(0, &[]);
    assert_eq!(stage.partitions("out.like"), 4);
    for (key, value) in settings.into_iter().chain([("message.timestamp.type", "CreateTime")]) {
        assert_eq!(stage.setting("out.like", key), value);
    }
}

#[test]
fn an_unfit_target_is_refused_with_the_keys_that_override() {
    let stage = Stage::new();
    stage.create("unfit", 2, &[]);
    stage.create("out.unfit", 1, &[("retention.ms", "86400000"), ("message.timestamp.type", "LogAppendTime")]);
    stage.produce(&numbered("unfit", 2, 0..4));
    let job = "run --name unfit --topics unfit --to out.unfit --set value.format=json --until-end";
    let keys = [
        "target.topic.add.partitions=true",
        "target.topic.allow.shorter.retention=true",
        "target.topic.allow.log.append.time=true",
    ];
    stage.run(job).expect(1, &keys);
    assert_eq!(stage.read("out.unfit"), []);
    stage.run(&format!("{job} --set {}", keys.join(" --set "))).expect(0, &[]);
    assert_eq!(stage.read("out.unfit").iter().map(|record| record.partition).collect::<Vec<_>>(), [0, 0, 1, 1]);
}

#[test]
fn what_is_not_there_is_named() {
    let stage = Stage::new();
    stage.create("present", 1, &[]);
    stage.run("run --name n --topics presnt --to x").expect(2, &["no topic `presnt`; did you mean `present`?"]);
    stage.run("run --name n --topics-regex pres --to x --until-end").expect(2, &["matches no topic"]);
    Stage::with_registry("http://127.0.0.1:1")
        .run("run --name n --topics present --to x")
        .expect(2, &["registry at http://127.0.0.1:1"]);
    reschema("run --name n --topics t --to x --bootstrap-server 127.0.0.1:1 --registry http://127.0.0.1:1")
        .expect(2, &["Kafka at 127.0.0.1:1", "refused"]);
}

#[test]
fn compaction_never_merges_records_that_were_different() {
    let stage = Stage::new();
    let compact = [("cleanup.policy", "compact")];
    ["merge-a", "merge-b", "kept.merge-plain"].iter().for_each(|topic| stage.create(topic, 1, &compact));
    stage.create("merge-plain", 1, &[]);
    let run = |job: &str| {
        stage.run(&format!("run --name merge --until-end --set value.format=json --set partitioning=key {job}"))
    };
    let rekey = "--set transforms=k --set transforms.k.type=ValueToKey --set transforms.k.fields=id";
    for (target, job) in
        [("both.merge", "--topics merge-a,merge-b"), ("rekeyed.merge", &format!("--topics merge-a {rekey}"))]
    {
        run(&format!("{job} --to {target}")).expect(0, &["[compaction-off]"]);
        assert_eq!(["cleanup.policy", "retention.ms"].map(|key| stage.setting(target, key)), ["delete", "-1"]);
    }
    for job in ["--topics merge-plain", "--topics merge-a,merge-b", &format!("--topics merge-a {rekey}")] {
        run(&format!("{job} --to kept.merge-plain")).expect(1, &["cleanup.policy=compact"]);
    }
}

#[test]
fn a_target_that_comes_later_gets_batches_that_it_takes() {
    let stage = Stage::with_registry("http://127.0.0.1:1");
    stage.create("later-a", 1, &[]);
    stage.produce(&numbered("later-a", 1, 0..1));
    let job = stage.start(
        "run --name later --topics-regex later-. --to out.${topic} --set value.format=json --set key.format=bytes",
    );
    wait_until("the first topic is copied", || stage.read("out.later-a").len() == 1);
    stage.create("out.later-b", 1, &[("max.message.bytes", "2000")]);
    stage.create("later-b", 1, &[]);
    stage.produce(&numbered("later-b", 1, 0..5000));
    wait_until("the second topic is copied", || stage.read("out.later-b").len() == 5000);
    job.signal("TERM").expect(0, &[]);
}
