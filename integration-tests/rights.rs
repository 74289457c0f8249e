//! The table of rights in `docs/security.md`, on a broker with an authorizer. Each command works with just the
//! rights that are listed, and names any one of them that it lacks.

use std::fs::File;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use self::Operation::{Alter, Create, Describe, DescribeConfigs, Read, Write};
use self::Resource::{DeadLetters, JobGroup, MovedGroup, PositionsGroup, PositionsTopic, Source, Target, Transactions};
use crate::support::{Finished, Folder, Kafka, Stage, avro, free_ports, java, numbered, numbered_with_keys, succeed};

/// The broker's logins are `user0`, `user1` and so on, and each attempt takes a new one.
const USERS: usize = 300;
const PASSWORD: &str = "hunter2";
/// The job that has run to its end before any test. The commands that copy nothing all look at this one.
const FINISHED_JOB: &str = "finished";

static BROKER: LazyLock<Broker> = LazyLock::new(Broker::start);

/// As Kafka's tools spell them.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Alter,
    Create,
    Describe,
    DescribeConfigs,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resource {
    Source,
    Target,
    DeadLetters,
    JobGroup,
    MovedGroup,
    Transactions,
    PositionsTopic,
    PositionsGroup,
}

type Right = (Operation, Resource);

/// A right of the job with this name, in the words of reschema's messages and of `java/Grant.java`.
fn in_words((operation, resource): Right, job: &str) -> String {
    let resource = match resource {
        Source => "topic orders".to_owned(),
        Target => format!("topic {job}.orders"),
        DeadLetters => format!("topic {job}.dead"),
        JobGroup => format!("group {job}"),
        MovedGroup => "group billing".to_owned(),
        Transactions => format!("transactional id {job}-"),
        PositionsTopic => format!("topic __reschema-positions-{job}"),
        PositionsGroup => format!("group {job}-positions"),
    };
    format!("{operation:?} on {resource}")
}

/// The flags of a job that copies `orders` to `<job>.orders`.
fn orders_job(job: &str) -> String {
    format!(
        "--name {job} --topics orders --to {job}.orders --set errors.tolerance=all \
         --set errors.deadletterqueue.topic.name={job}.dead"
    )
}

/// Clients of its plain listener may do anything. Those of `login_port` log in, and have only what is granted.
struct Broker {
    kafka: Kafka,
    login_port: u16,
    users_taken: AtomicUsize,
}

impl Broker {
    const FORMATS: &str = "--set value.format=json --set key.format=bytes";

    fn start() -> Self {
        let [login_port] = free_ports();
        let users: Vec<_> = (0..USERS).map(|number| format!(r#"user_user{number}="{PASSWORD}""#)).collect();
        let settings = format!(
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             super.users=User:ANONYMOUS\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_PLAINTEXT\n\
             sasl.enabled.mechanisms=PLAIN\n\
             listener.name.login.plain.sasl.jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required {};\n",
            users.join(" ")
        );
        let kafka = Kafka::with_listener(1, &settings, &format!("LOGIN://127.0.0.1:{login_port}"), &[]);
        let broker = Self { kafka, login_port, users_taken: AtomicUsize::new(0) };

        let stage = broker.stage();
        stage.create("orders", 2, &[]);
        stage.produce(&numbered("orders", 2, 0..10));
        stage.produce(&[avro("orders", &[], b"{not JSON")]);
        broker.run_as_admin(&format!("run {} --until-end", orders_job(FINISHED_JOB))).expect(0, &[]);
        stage.commit("billing", "orders", &[2, 2]);
        broker
    }

    fn stage(&self) -> Stage {
        Stage::schemaless_on(&self.kafka.address)
    }

    fn new_user(&self) -> String {
        let number = self.users_taken.fetch_add(1, Relaxed);
        assert!(number < USERS, "the broker needs more logins");
        format!("user{number}")
    }

    /// Each line is a user and a right, such as `user1 Read on topic orders`.
    fn grant(&self, lines: &[String]) {
        let folder = Folder::new();
        let input = File::open(folder.write("rights", lines.join("\n")).path("rights")).unwrap();
        succeed(java("Grant").arg(&self.kafka.address).stdin(input));
    }

    fn run_as_admin(&self, line: &str) -> Finished {
        self.stage().run(&format!("{line} {}", Self::FORMATS))
    }

    fn run_as(&self, user: &str, line: &str) -> Finished {
        // The line's own flags come last, so that they can change a format.
        let (command, flags) = line.split_once(' ').unwrap();
        Folder::new().run(&format!(
            "{command} {} {flags} --bootstrap-server 127.0.0.1:{} --registry {} --set source.security.protocol=SASL_PLAINTEXT \
             --set source.sasl.mechanism=PLAIN --set source.sasl.username={user} --set source.sasl.password={PASSWORD}",
            Self::FORMATS,
            self.login_port,
            self.stage().registry.url()
        ))
    }
}

/// Checks that the command failed, and named one of these rights as lacking.
#[track_caller]
fn assert_names_one_of(finished: Finished, rights: &[String]) {
    let finished = finished.expect(2, &[]);
    let is_named = |right: &String| finished.err.contains(&format!("needs the permission {right}"));
    assert!(rights.iter().any(is_named), "none of {rights:?} is named in:\n{}", finished.err);
}

/// One user's try at a command.
struct Attempt {
    description: String,
    granted: Vec<Right>,
    /// The command must fail and name one of these. If there is none, it must succeed.
    lacking: Vec<Right>,
}

impl Attempt {
    fn with_all(rights: &[Right]) -> Self {
        Self { description: "with all rights".to_owned(), granted: rights.to_vec(), lacking: Vec::new() }
    }

    /// Describe comes with Read and with Write. If it is lost along with one of them, it may be named instead.
    fn without(rights: &[Right], right: Right) -> Self {
        let granted = rights.iter().copied().filter(|other| *other != right).collect();
        let mut lacking = vec![right];
        if matches!(right.0, Read | Write) {
            lacking.push((Describe, right.1));
        }
        Self { description: format!("without {right:?}"), granted, lacking }
    }

    /// The user can see the resource, and may not use it.
    fn with_describe_in_place_of(rights: &[Right], right: Right) -> Self {
        let mut granted = Self::without(rights, right).granted;
        granted.push((Describe, right.1));
        Self { description: format!("with Describe in place of {right:?}"), granted, lacking: vec![right] }
    }

    /// With all the rights, without each, and with Describe in place of each Read and Write.
    fn all_for(rights: &[Right]) -> Vec<Self> {
        let mut attempts = vec![Self::with_all(rights)];
        for &right in rights {
            attempts.push(Self::without(rights, right));
            if matches!(right.0, Read | Write) {
                attempts.push(Self::with_describe_in_place_of(rights, right));
            }
        }
        attempts
    }
}

/// Which job each attempt is made on.
#[derive(Clone, Copy)]
enum Job {
    Finished,
    /// A job of its own, whose target and dead-letter topic exist with so many partitions.
    WithTopics(i32),
    /// A job of its own, which has to create both.
    WithoutTopics,
}

/// Makes all attempts side by side, each as a new user, and reports every one that goes wrong.
fn check(command: &str, kind: Job, attempts: &[Attempt]) {
    let mut logins = Vec::new();
    let mut grants = Vec::new();
    let mut topics = Vec::new();
    for attempt in attempts {
        let user = BROKER.new_user();
        let job = if matches!(kind, Job::Finished) { FINISHED_JOB.to_owned() } else { format!("job-of-{user}") };
        grants.extend(attempt.granted.iter().map(|right| format!("{user} {}", in_words(*right, &job))));
        topics.extend([format!("{job}.orders"), format!("{job}.dead")]);
        logins.push((user, job));
    }
    if let Job::WithTopics(partitions) = kind {
        BROKER.stage().create_all(topics.into_iter(), partitions);
    }
    BROKER.grant(&grants);

    std::thread::scope(|scope| {
        for (attempt, (user, job)) in attempts.iter().zip(&logins) {
            let make_attempt = move || {
                let finished = BROKER.run_as(user, &format!("{command} {}", orders_job(job)));
                if attempt.lacking.is_empty() {
                    finished.expect(0, &[]);
                    let stage = BROKER.stage();
                    let count = |topic: &str| stage.read(&format!("{job}.{topic}")).len();
                    stage.await_settled(&format!("{job}.orders"));
                    stage.await_settled(&format!("{job}.dead"));
                    assert_eq!((count("orders"), count("dead")), (10, 1));
                } else {
                    let lacking: Vec<_> = attempt.lacking.iter().map(|right| in_words(*right, job)).collect();
                    assert_names_one_of(finished, &lacking);
                }
            };
            let thread = std::thread::Builder::new().name(format!("{command} {}", attempt.description));
            thread.spawn_scoped(scope, make_attempt).unwrap();
        }
    });
}

/// For a command that changes the job. The attempts that must fail come first, while there is still something to change.
fn check_in_turn(line: &str, job: &str, rights: &[Right]) {
    let attempts = Attempt::all_for(rights);
    let users: Vec<_> = attempts.iter().map(|_| BROKER.new_user()).collect();
    let grants = attempts.iter().zip(&users).flat_map(|(attempt, user)| {
        attempt.granted.iter().map(move |right| format!("{user} {}", in_words(*right, job)))
    });
    BROKER.grant(&grants.collect::<Vec<_>>());
    for (attempt, user) in attempts.iter().zip(&users).rev() {
        let finished = BROKER.run_as(user, line);
        if attempt.lacking.is_empty() {
            finished.expect(0, &[]);
        } else {
            assert_names_one_of(finished, &Vec::from_iter(attempt.lacking.iter().map(|right| in_words(*right, job))));
        }
    }
}

const PLAN: &[Right] = &[
    (DescribeConfigs, Source),
    (Describe, Target),
    (DescribeConfigs, Target),
    (Describe, DeadLetters),
    (DescribeConfigs, DeadLetters),
];

const RUN: &[Right] = &[
    (Read, Source),
    (DescribeConfigs, Source),
    (Write, Target),
    (DescribeConfigs, Target),
    (Write, DeadLetters),
    (DescribeConfigs, DeadLetters),
    (Read, JobGroup),
];

/// What `verify` and `offsets` both need.
const COMPARE: &[Right] = &[(Read, Source), (Read, Target), (Describe, JobGroup)];

#[test]
fn plan_needs_just_the_listed_rights() {
    check("plan", Job::Finished, &Attempt::all_for(&[PLAN, &[(Describe, Source)]].concat()));
}

#[test]
fn a_scan_needs_just_the_listed_rights() {
    check("plan --scan", Job::Finished, &Attempt::all_for(&[PLAN, &[(Read, Source)]].concat()));
}

#[test]
fn a_check_against_a_topic_needs_only_to_read_it() {
    let schema = reschema_testkit::path("examples/order.avsc");
    for granted in [Some(Read), Some(Describe), None] {
        let user = BROKER.new_user();
        BROKER.grant(&Vec::from_iter(granted.map(|operation| format!("{user} {}", in_words((operation, Source), "")))));
        let finished = BROKER.run_as(&user, &format!("check {} --against-topic orders", schema.display()));
        if granted == Some(Read) {
            finished.expect(0, &["Read 11 records"]);
        } else {
            assert_names_one_of(finished, &[Read, Describe].map(|operation| in_words((operation, Source), "")));
        }
    }
}

#[test]
fn run_needs_just_the_listed_rights() {
    check("run --until-end", Job::WithTopics(2), &Attempt::all_for(RUN));
}

#[test]
fn an_exactly_once_run_needs_just_the_listed_rights() {
    let rights = [RUN, &[(Write, Transactions)]].concat();
    check("run --until-end --set delivery=exactly-once", Job::WithTopics(2), &Attempt::all_for(&rights));
}

#[test]
fn exactly_once_from_another_cluster_needs_just_the_listed_rights_in_the_target() {
    let source = Stage::schemaless();
    source.create("guarded", 2, &[]);
    source.produce(&numbered("guarded", 2, 0..10));
    let own = [(Create, PositionsTopic), (Read, PositionsTopic), (Write, PositionsTopic), (Read, PositionsGroup)];
    let rights = [
        &own[..],
        &[(DescribeConfigs, PositionsTopic), (Write, Target), (DescribeConfigs, Target), (Write, Transactions)],
    ]
    .concat();
    let mut attempts = vec![Attempt::with_all(&rights)];
    attempts.extend(own.map(|right| Attempt::without(&rights, right)));
    let users: Vec<_> = attempts.iter().map(|_| BROKER.new_user()).collect();
    let grants = attempts.iter().zip(&users).flat_map(|(attempt, user)| {
        attempt.granted.iter().map(move |right| format!("{user} {}", in_words(*right, user)))
    });
    BROKER.grant(&grants.collect::<Vec<_>>());
    BROKER.stage().create_all(users.iter().map(|user| format!("{user}.orders")), 2);

    for (attempt, user) in attempts.iter().zip(&users) {
        let run = format!(
            "run --until-end --name {user} --topics guarded --to {user}.orders {} --set delivery=exactly-once \
             --set target.bootstrap.servers=127.0.0.1:{} --set target.security.protocol=SASL_PLAINTEXT \
             --set target.sasl.mechanism=PLAIN --set target.sasl.username={user} --set target.sasl.password={PASSWORD}",
            Broker::FORMATS,
            BROKER.login_port
        );
        if attempt.lacking.is_empty() {
            // The second run finds the topic that the first has created.
            (0..2).for_each(|_| drop(source.run(&run).expect(0, &[])));
        } else {
            assert_names_one_of(
                source.run(&run),
                &Vec::from_iter(attempt.lacking.iter().map(|right| in_words(*right, user))),
            );
        }
    }
}

#[test]
fn status_and_reset_need_just_the_listed_rights() {
    let rights = [(Describe, Source), (Describe, JobGroup)];
    check("status", Job::Finished, &Attempt::all_for(&rights));
    check("reset", Job::Finished, &Attempt::all_for(&[&rights[..], &[(Describe, Target)]].concat()));
}

#[test]
fn applying_a_reset_needs_just_the_listed_rights() {
    let job = orders_job("rewound");
    BROKER.run_as_admin(&format!("run {job} --until-end")).expect(0, &[]);
    check_in_turn(&format!("reset {job} --apply"), "rewound", &[(Read, Source), (Describe, Target), (Read, JobGroup)]);
    assert_eq!(BROKER.stage().committed("rewound", "orders"), Some(0));
}

#[test]
fn replay_needs_just_the_listed_rights() {
    let job = orders_job("mended");
    BROKER.run_as_admin(&format!("run {job} --until-end")).expect(0, &[]);
    let more = [(DescribeConfigs, Source), (DescribeConfigs, Target), (Write, Target), (Read, DeadLetters)];
    check_in_turn(&format!("replay {job} --apply --set value.format=bytes"), "mended", &[COMPARE, &more].concat());
    assert_eq!(BROKER.stage().read("mended.orders").len(), 11);
}

#[test]
fn cat_needs_only_to_read_its_topic() {
    check("cat orders", Job::Finished, &Attempt::all_for(&[(Read, Source)]));
}

#[test]
fn run_needs_create_for_new_topics() {
    let rights = [RUN, &[(Create, Target), (Create, DeadLetters)]].concat();
    let attempts = [
        Attempt::with_all(&rights),
        Attempt::without(&rights, (Create, Target)),
        Attempt::without(&rights, (Create, DeadLetters)),
    ];
    check("run --until-end", Job::WithoutTopics, &attempts);
}

#[test]
fn run_needs_alter_to_add_partitions() {
    let rights = [RUN, &[(Alter, Target)]].concat();
    let attempts = [Attempt::with_all(&rights), Attempt::without(&rights, (Alter, Target))];
    check("run --until-end --set target.topic.add.partitions=true", Job::WithTopics(1), &attempts);
}

#[test]
fn verify_needs_just_the_listed_rights() {
    let more = [(DescribeConfigs, Source), (DescribeConfigs, Target), (Read, DeadLetters)];
    check("verify", Job::Finished, &Attempt::all_for(&[COMPARE, &more].concat()));
}

#[test]
fn offsets_needs_just_the_listed_rights() {
    let mut attempts = Attempt::all_for(&[COMPARE, &[(Describe, MovedGroup)]].concat());
    // It reads the source's records only where they name their targets, so here Describe may be enough.
    attempts.retain(|attempt| attempt.lacking != [(Read, Source)]);
    check("offsets --group billing", Job::Finished, &attempts);
}

#[test]
fn applying_offsets_needs_just_the_listed_rights() {
    let attempts = Attempt::all_for(&[COMPARE, &[(Read, MovedGroup)]].concat());
    check("offsets --group billing --apply", Job::Finished, &attempts);
    assert_eq!(BROKER.stage().committed("billing", "finished.orders"), Some(2));
}

#[test]
fn offsets_does_not_leave_out_a_topic_whose_target_it_may_not_see() {
    let stage = BROKER.stage();
    let user = BROKER.new_user();
    for topic in ["seen", "unseen"] {
        stage.create(topic, 1, &[]);
        stage.produce(&numbered(topic, 1, 0..5));
        stage.commit("audit", topic, &[2]);
    }
    let job = "--name both --topics seen,unseen --to out.${topic}";
    BROKER.run_as_admin(&format!("run {job} --until-end")).expect(0, &[]);
    let mut grants = vec![format!("{user} Describe on group both"), format!("{user} Read on group audit")];
    for topic in ["seen", "unseen", "out.seen"] {
        grants.extend(["Read", "DescribeConfigs"].map(|operation| format!("{user} {operation} on topic {topic}")));
    }
    BROKER.grant(&grants);

    let lacking = ["Read", "Describe"].map(|operation| format!("{operation} on topic out.unseen"));
    assert_names_one_of(BROKER.run_as(&user, &format!("offsets {job} --group audit --apply")), &lacking);
    assert_eq!(stage.committed("audit", "out.seen"), None);
}

#[test]
fn a_compacted_target_is_read_for_other_jobs_records_and_without_the_right_that_is_a_warning() {
    let stage = BROKER.stage();
    for topic in ["stock", "prices"] {
        stage.create(topic, 1, &[("cleanup.policy", "compact")]);
        stage.produce(&numbered_with_keys(topic, 1, 0..3));
    }
    BROKER.run_as_admin("run --name stock --topics stock --to latest --until-end").expect(0, &[]);
    let reader = BROKER.new_user();
    let writer = BROKER.new_user();
    let mut grants = vec![format!("{reader} Read on topic latest")];
    for right in [
        "Read on topic prices",
        "DescribeConfigs on topic prices",
        "Write on topic latest",
        "DescribeConfigs on topic latest",
        "Read on group prices",
    ] {
        grants.extend([format!("{reader} {right}"), format!("{writer} {right}")]);
    }
    BROKER.grant(&grants);

    for command in ["plan", "run --until-end"] {
        let line = format!("{command} --name prices --topics prices --to latest");
        BROKER.run_as(&reader, &line).expect(1, &["unfit-target"]);
        BROKER.run_as(&writer, &line).expect(0, &["warning", "Read", "latest"]);
    }
    assert_eq!(stage.read("latest").len(), 6);
}
