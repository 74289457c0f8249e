//! Health and metrics show a topic as paused for just as long as it is, and forget one that is gone.

use reschema_sandbox::RegistryServer;
use reschema_schema_model::Level;

use crate::support::{Instance, Stage, avro, numbered, one, wait_until};

/// A job for the JSON topics whose names are `name`, a hyphen and anything.
fn job_for_all(name: &str) -> String {
    format!("--name {name} --topics-regex {name}-.* --to out.${{topic}} --set value.format=json --set key.format=bytes")
}

fn paused_metric(instance: &Instance, topic: &str) -> u64 {
    instance.metric(&format!(r#"reschema_topic_paused{{topic="{topic}"}}"#))
}

fn is_shown_as_flowing(instance: &Instance, topic: &str) -> bool {
    instance.paused().is_some_and(|paused| !paused.contains_key(topic)) && paused_metric(instance, topic) == 0
}

#[test]
fn a_topic_whose_target_was_deleted_is_paused_until_someone_creates_it_again() {
    let stage = Stage::schemaless();
    for topic in ["bereft-paused", "bereft-other"] {
        stage.create(topic, 1, &[]);
        stage.produce(&numbered(topic, 1, 0..1));
    }
    let job = Instance::start(&stage, &job_for_all("bereft"));
    wait_until("both topics are copied", || {
        ["bereft-paused", "bereft-other"].iter().all(|topic| stage.committed("bereft", topic) == Some(1))
    });

    stage.delete("out.bereft-paused");
    let held_back = numbered("bereft-paused", 1, 1..2);
    stage.produce(&held_back);
    let reason = || job.paused().and_then(|mut paused| paused.remove("bereft-paused")).unwrap_or_default();
    wait_until("the topic is paused for its target", || reason().contains("was deleted"));
    assert_eq!(paused_metric(&job, "bereft-paused"), 1);
    stage.produce(&numbered("bereft-other", 1, 1..2));
    wait_until("the other topic goes on", || stage.committed("bereft", "bereft-other") == Some(2));

    // Another topic is paused later, as its target has too few partitions. When it goes on, a retry has passed.
    stage.create("out.bereft-later", 1, &[]);
    stage.create("bereft-later", 2, &[]);
    wait_until("the later topic is paused", || paused_metric(&job, "bereft-later") == 1);
    stage.grow("out.bereft-later", 2);
    wait_until("the later topic is tried again", || is_shown_as_flowing(&job, "bereft-later"));
    assert_eq!(stage.partitions("out.bereft-paused"), 0, "the job has created the target by itself");
    assert_eq!(stage.committed("bereft", "bereft-paused"), Some(1));

    stage.create("out.bereft-paused", 1, &[]);
    wait_until("the record that was held back is copied", || {
        stage.read("out.bereft-paused").iter().any(|copy| copy.value == held_back[0].value)
    });
    wait_until("the topic is no longer shown as paused", || is_shown_as_flowing(&job, "bereft-paused"));
    job.stop().expect(0, &[]);
}

#[test]
fn a_paused_topic_that_moves_to_another_instance_is_not_shown_as_paused_for_good() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    // Of two topics with one partition each, the second instance takes one.
    let topics = ["roaming-a", "roaming-b"];
    for topic in topics {
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(topic, &stage.register(&format!("{topic}-value"), &one("Row", "int")), &[2])]);
    }
    let job = "--name roaming --topics roaming-a,roaming-b --to out.${topic}";
    let have_copies = |count| topics.iter().all(|topic| stage.read(&format!("out.{topic}")).len() >= count);
    let first = Instance::start(&stage, job);
    wait_until("both topics are copied", || have_copies(1));

    // Someone else's schema in the target's subject is incompatible with the source's next version.
    for topic in topics {
        let subject = format!("out.{topic}-value");
        stage.registry.set_level(&subject, Level::None).unwrap();
        stage.register(&subject, r#""string""#);
        stage.registry.set_level(&subject, Level::Backward).unwrap();
        stage.produce(&[avro(topic, &stage.register(&format!("{topic}-value"), &one("Row", "long")), &[2])]);
    }
    wait_until("both topics are paused", || topics.iter().all(|topic| paused_metric(&first, topic) == 1));

    for topic in topics {
        stage.registry.soft_delete(&format!("out.{topic}-value"), 2).unwrap();
    }
    let second = Instance::start(&stage, job);
    stage.await_members("roaming", 2);
    wait_until("both topics go on", || have_copies(2));
    for instance in [&first, &second] {
        wait_until("no topic is shown as paused", || topics.iter().all(|topic| is_shown_as_flowing(instance, topic)));
    }
    first.stop().expect(0, &[]);
    second.stop().expect(0, &[]);
}

#[test]
fn a_deleted_source_topic_leaves_the_metrics() {
    let stage = Stage::schemaless();
    for topic in ["waning-deleted", "waning-kept"] {
        stage.create(topic, 1, &[]);
        stage.produce(&numbered(topic, 1, 0..1));
    }
    let job = Instance::start(&stage, &format!("{} --set input.gaps=skip", job_for_all("waning")));
    wait_until("the topic has all its metrics", || {
        job.written("waning-deleted") == 1 && job.metrics().contains(r#"{partition="0",topic="waning-deleted"}"#)
    });

    stage.delete("waning-deleted");
    wait_until("the metrics name only the topic that is left", || {
        let metrics = job.metrics();
        metrics.contains("waning-kept") && !metrics.contains("waning-deleted")
    });
    stage.produce(&numbered("waning-kept", 1, 1..2));
    wait_until("the other topic goes on", || stage.committed("waning", "waning-kept") == Some(2));
    assert!(!job.metrics().contains("waning-deleted"), "{}", job.metrics());
    job.stop().expect(0, &[]);
}

#[test]
fn a_job_whose_dead_letter_topic_was_deleted_stops_and_says_so() {
    let stage = Stage::schemaless();
    stage.create("unmailed-a", 1, &[]);
    stage.produce(&numbered("unmailed-a", 1, 0..1));
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.unmailed";
    let job = stage.start(&format!("run {} {letters}", job_for_all("unmailed")));
    wait_until("the record is copied", || stage.committed("unmailed", "unmailed-a") == Some(1));
    stage.delete("dead.unmailed");
    stage.produce(&[avro("unmailed-a", &[], b"not JSON")]);
    job.finish().expect(2, &["dead.unmailed was deleted"]);
    assert_eq!(stage.committed("unmailed", "unmailed-a"), Some(1));
}
