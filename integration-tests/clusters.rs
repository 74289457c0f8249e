//! The clients' settings mean one thing under any of their names, and unusual clusters work.

use std::sync::LazyLock;

use crate::support::{IMAGE_CLUSTER_ID, Kafka, SECOND_KAFKA, Stage, avro, json_job, numbered};

static CONTAINER_WITH_POLICY: LazyLock<Kafka> =
    LazyLock::new(|| Kafka::with_cluster_id(IMAGE_CLUSTER_ID, "create.topic.policy.class.name=SizePolicy"));

fn fill(stage: &Stage, topic: &str) {
    stage.create(topic, 3, &[]);
    stage.produce(&numbered(topic, 3, 0..30));
}

#[test]
fn the_other_name_of_bootstrap_servers_always_names_the_target_cluster() {
    let source = Stage::schemaless();
    let target = Stage::schemaless_on(&SECOND_KAFKA.address);
    // A client that is given both names takes either by chance, so one round would prove little.
    for round in 0..4 {
        let topic = format!("aliased-{round}");
        fill(&source, &topic);
        let job = format!("{} --set target.metadata.broker.list={}", json_job(&topic), target.kafka);
        source.run(&format!("run {job} --until-end")).expect(0, &[]);
        let copy = format!("out.{topic}");
        assert_eq!((source.partitions(&copy), target.read(&copy).len()), (0, 30), "in round {round}");
    }
}

#[test]
fn a_plan_says_when_a_second_cluster_will_use_the_first_ones_registry() {
    let stage = Stage::new();
    fill(&stage, "shared-registry");
    let plan = format!("plan {}", json_job("shared-registry"));
    let note = "the copies will use the source's registry";
    assert!(!stage.run(&plan).expect(0, &[]).out.contains(note));
    stage.run(&format!("{plan} --set target.bootstrap.servers={}", SECOND_KAFKA.address)).expect(0, &[note]);
}

#[test]
fn a_reserved_property_is_refused_under_its_other_names() {
    let stage = Stage::schemaless();
    fill(&stage, "reserved");
    let settings = ["source.topic.auto.offset.reset=latest", "target.topic.acks=1"];
    let runs = settings.map(|setting| stage.run(&format!("plan {} --set {setting}", json_job("reserved"))));
    assert_eq!(runs.each_ref().map(|run| run.status), [Some(2); 2], "for {settings:?}");
    for run in runs {
        run.expect(2, &["reschema sets this itself"]);
    }
}

#[test]
fn two_names_of_one_property_must_agree() {
    let stage = Stage::schemaless();
    fill(&stage, "twice-named");
    let plan = |first: &str, second: &str| {
        stage.run(&format!("plan {} --set target.{first} --set target.{second}", json_job("twice-named")))
    };
    plan("compression.type=zstd", "compression.codec=zstd").expect(0, &[]);
    plan("compression.type=zstd", "compression.codec=gzip").expect(2, &["keep one"]);
    plan("linger.ms=1", "queue.buffering.max.ms=2").expect(2, &["keep one"]);
    plan(&format!("bootstrap.servers={}", stage.kafka), &format!("metadata.broker.list={}", SECOND_KAFKA.address))
        .expect(2, &["keep one"]);
}

#[test]
fn two_containers_with_the_images_default_id_are_two_clusters() {
    let source = Stage::schemaless_on(&SECOND_KAFKA.address);
    let target = Stage::schemaless_on(&CONTAINER_WITH_POLICY.address);
    fill(&source, "twin");
    let job = "--name twin --topics twin --set value.format=json --set key.format=bytes";
    let to = |servers: &str| format!("{job} --set target.bootstrap.servers={servers}");
    source.run(&format!("run {} --until-end", to(&target.kafka))).expect(0, &[]);
    assert_eq!(target.read("twin").len(), 30);
    source.run(&format!("verify {}", to(&target.kafka))).expect(0, &["30 records matched"]);

    // One container is still one cluster when its address is spelled in another way.
    source
        .run(&format!("run {} --until-end", to(&format!("PLAINTEXT://{}", source.kafka))))
        .expect(2, &["which it reads"]);
}

#[test]
fn a_cluster_that_caps_the_size_of_records_still_gets_a_dead_letter_topic() {
    let stage = Stage::schemaless_on(&CONTAINER_WITH_POLICY.address);
    fill(&stage, "capped");
    stage.produce(&[avro("capped", &[], b"{not JSON")]);
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.capped";
    stage.run(&format!("run {} {letters} --until-end", json_job("capped"))).expect(0, &[]);
    assert_eq!((stage.read("out.capped").len(), stage.read("dead.capped").len()), (30, 1));
    assert_eq!(stage.setting("dead.capped", "retention.ms"), "-1");
}

#[test]
fn the_workers_of_a_static_member_do_not_fence_each_other() {
    let stage = Stage::schemaless();
    fill(&stage, "static");
    let job = format!("{} --set source.group.instance.id=x --set tasks.max=3", json_job("static"));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["30 records matched"]);
}
