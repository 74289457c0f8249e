//! Numbered records flow through one job of each delivery, and through one that is exactly-once into a second
//! cluster, while instances, brokers and the registry fail.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use reschema_wire::{Registry, SchemaText};

use crate::support::{Kafka, Running, Stage, avro, wait_until};

/// Each is also the name of its target.
const JOBS: [&str; 3] = ["exactly-once", "at-least-once", ACROSS];
const ACROSS: &str = "across";
const PARTITIONS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    Join,
    Leave,
    Broker,
    TargetBroker,
    RegistryDown,
    RegistryBusy,
}

#[derive(Debug, Default, PartialEq)]
struct Verdict {
    lost: usize,
    repeated: usize,
    reordered: usize,
    invented: usize,
}

/// Both sides are partition and number, in order of offset. The input may hold an entry twice, as a broker's crash can
/// make the feed repeat a batch; the output then owes it twice.
fn judge(input: &[(i32, u32)], output: &[(i32, u32)]) -> Verdict {
    let mut owed = HashMap::<_, VecDeque<_>>::new();
    input.iter().enumerate().for_each(|(place, entry)| owed.entry(entry).or_default().push_back(place));
    let mut verdict = Verdict::default();
    let mut seen = HashSet::new();
    let mut highest = HashMap::new();
    for entry @ (partition, _) in output {
        let highest = highest.entry(partition).or_insert(0);
        match owed.get_mut(entry).map(VecDeque::pop_front) {
            None => verdict.invented += 1,
            Some(None) => verdict.repeated += 1,
            // A replay looks the same as the input's second copy, so only the first tells the order.
            Some(Some(_)) if !seen.insert(entry) => {}
            Some(Some(place)) if place < *highest => verdict.reordered += 1,
            Some(Some(place)) => *highest = place,
        }
    }
    Verdict { lost: owed.values().map(VecDeque::len).sum(), ..verdict }
}

#[test]
fn the_checker_catches_loss_repeats_reordering_and_strays() {
    let verdict = |output: &[u32]| judge_one_partition(&[1, 2, 3], output);
    assert_eq!(verdict(&[1, 2, 3]), Verdict::default());
    assert_eq!(verdict(&[1, 3]), Verdict { lost: 1, ..Verdict::default() });
    assert_eq!(verdict(&[1, 2, 1, 2, 3]), Verdict { repeated: 2, ..Verdict::default() });
    assert_eq!(verdict(&[1, 3, 2]), Verdict { reordered: 1, ..Verdict::default() });
    assert_eq!(verdict(&[1, 2, 3, 4]), Verdict { invented: 1, ..Verdict::default() });
}

#[test]
fn the_checker_wants_a_repeat_in_the_input_copied() {
    let verdict = |output: &[u32]| judge_one_partition(&[1, 2, 1, 2, 3], output);
    assert_eq!(verdict(&[1, 2, 1, 2, 3]), Verdict::default());
    assert_eq!(verdict(&[1, 2, 3]), Verdict { lost: 2, ..Verdict::default() });
    assert_eq!(verdict(&[1, 1, 2, 1, 2, 3]), Verdict { repeated: 1, ..Verdict::default() });
    assert_eq!(verdict(&[2, 1, 1, 2, 3]), Verdict { reordered: 1, ..Verdict::default() });
}

fn judge_one_partition(input: &[u32], output: &[u32]) -> Verdict {
    let [input, output] = [input, output].map(|numbers| numbers.iter().map(|number| (0, *number)).collect::<Vec<_>>());
    judge(&input, &output)
}

#[test]
fn each_kind_of_fault_once() {
    endure(1, 8, 1);
}

#[test]
#[ignore = "takes about an hour; scripts/chaos runs it"]
fn many_faults_on_three_brokers() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    endure(3, setting("CHAOS_FAULTS", 200) as usize, setting("CHAOS_SEED", 1));
}

fn endure(brokers: usize, count: usize, seed: u64) {
    let [mut kafka, mut second_kafka] =
        scope(|scope| [(); 2].map(|()| scope.spawn(|| Kafka::older(brokers))).map(|thread| thread.join().unwrap()));
    let [source, target] = [(); 2].map(|()| RegistryServer::start().unwrap());
    let stage = Stage::on(&kafka.address, &source.url());
    stage.create("in", PARTITIONS as i32, &[]);
    let second_stage = Stage::on(&second_kafka.address, &target.url());
    let job = |name: &str| {
        let delivery = match name {
            // With short transactions, more faults meet a commit.
            ACROSS => format!(
                "exactly-once --set target.bootstrap.servers={} --set target.session.timeout.ms=4000 \
                 --set commit.interval.ms=250",
                second_stage.kafka
            ),
            _ => name.to_owned(),
        };
        format!(
            "--name {name} --topics in --to {name} --flatten --set key.format=bytes --set delivery={delivery} \
             --set target.schema.registry.url={} --set source.session.timeout.ms=4000 --set target.transaction.timeout.ms=6000",
            target.url()
        )
    };
    let start = |side: usize| stage.start(&format!("run {} --set tasks.max=2", job(JOBS[side])));
    let mut rng = fastrand::Rng::with_seed(seed);
    let is_over = AtomicBool::new(false);
    let kinds = [
        Fault::Kill,
        Fault::Freeze,
        Fault::Join,
        Fault::Leave,
        Fault::Broker,
        Fault::TargetBroker,
        Fault::RegistryDown,
        Fault::RegistryBusy,
    ];
    let mut faults: Vec<_> = kinds.into_iter().cycle().take(count).collect();
    rng.shuffle(&mut faults);

    scope(|scope| {
        let _ends_the_feed = Raise(&is_over);
        scope.spawn(|| feed(&stage.kafka, &stage.registry, &is_over));
        let mut fleets: [Vec<Running>; 3] = [0, 1, 2].map(|side| vec![start(side), start(side)]);
        for fault in &faults {
            // Each fault meets jobs that are at work. An instance that cannot reach a server as it starts rightly ends.
            let before = JOBS.map(|job| stage.committed(job, "in"));
            wait_until("all jobs commit", || {
                assert_all_run(&mut fleets);
                let have_started =
                    fleets.iter().flatten().all(|instance| instance.log("err").contains("reading as group"));
                have_started && JOBS.iter().zip(before).all(|(job, before)| stage.committed(job, "in") > before)
            });
            sleep(Duration::from_millis(rng.u64(..1000)));
            eprintln!("{fault:?}");
            let chosen = fleets.each_ref().map(|fleet| rng.usize(..fleet.len()));
            match fault {
                Fault::Kill | Fault::Leave => {
                    for (side, fleet) in fleets.iter_mut().enumerate() {
                        fleet.remove(chosen[side]).signal(if *fault == Fault::Kill { "KILL" } else { "TERM" });
                        fleet.extend((fleet.len() < 2).then(|| start(side)));
                    }
                }
                Fault::Join => fleets.iter_mut().enumerate().for_each(|(side, fleet)| fleet.push(start(side))),
                Fault::Freeze => {
                    let signal = |name| fleets.iter().zip(chosen).for_each(|(fleet, at)| fleet[at].send(name));
                    signal("STOP");
                    sleep(Duration::from_millis(rng.u64(5000..11_000)));
                    signal("CONT");
                }
                Fault::Broker | Fault::TargetBroker => {
                    let (cluster, stage, topic) = match fault {
                        Fault::Broker => (&mut kafka, &stage, "in"),
                        _ => (&mut second_kafka, &second_stage, ACROSS),
                    };
                    let metadata = stage.admin.inner().fetch_metadata(Some(topic), Duration::from_secs(30)).unwrap();
                    let leader = metadata.topics()[0].partitions()[rng.usize(..PARTITIONS as usize)].leader();
                    let node = &mut cluster.nodes[leader.max(0) as usize];
                    node.kill();
                    sleep(Duration::from_millis(rng.u64(..5000)));
                    node.launch();
                    node.await_port();
                }
                Fault::RegistryDown | Fault::RegistryBusy => {
                    target.fail_matching("/", if *fault == Fault::RegistryDown { 503 } else { 429 });
                    let has_noticed =
                        |instance: &Running| instance.log("err").matches("in is waiting: the schema registry").count();
                    let before: usize = fleets.iter().flatten().map(has_noticed).sum();
                    wait_until("a job meets the outage", || {
                        fleets.iter().flatten().map(has_noticed).sum::<usize>() > before
                    });
                    target.fail_matching("", 0);
                }
            }
        }
        sleep(Duration::from_secs(2));
        assert_all_run(&mut fleets);
        fleets.iter().flatten().for_each(|instance| instance.send("TERM"));
        fleets.into_iter().flatten().for_each(|instance| drop(instance.finish()));
    });

    let numbers = |stage: &Stage, topic| {
        let number = |record: CapturedRecord| {
            (record.partition, u32::from_be_bytes(record.value.unwrap()[5..9].try_into().unwrap()))
        };
        stage.read(topic).into_iter().map(number).collect::<Vec<_>>()
    };
    let input = numbers(&stage, "in");
    for name in JOBS {
        // Two instances share the last stretch.
        [(); 2]
            .map(|()| stage.start(&format!("run {} --until-end", job(name))))
            .into_iter()
            .for_each(|job| drop(job.finish().expect(0, &[])));
        let target = if name == ACROSS { &second_stage } else { &stage };
        target.await_settled(name);
        let verdict = judge(&input, &numbers(target, name));
        eprintln!("{name}: {count} faults, {} records, {verdict:?}", input.len());
        let repeated = if name == "at-least-once" { verdict.repeated } else { 0 };
        assert_eq!(verdict, Verdict { repeated, ..Verdict::default() }, "{name}, seed {seed}");
        let report = stage.run(&format!("verify {} --format json", job(name))).expect(0, &[]).json();
        assert_eq!([&report["topics"][0]["matched"], &report["topics"][0]["repeated"]], [input.len(), repeated]);
    }
}

fn assert_all_run(fleets: &mut [Vec<Running>]) {
    for instance in fleets.iter_mut().flatten() {
        assert!(instance.is_running(), "an instance gave up:\n{}", instance.log("err"));
    }
}

/// Writes numbered records, under a new schema version every few seconds, so that the registry is always needed.
fn feed(kafka: &str, registry: &Registry, is_over: &AtomicBool) {
    let fields = [("a", &*record("A", &[("n", r#"{"type":"fixed","name":"N","size":4}"#)]))];
    for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
        let schema = record("M", &fields).replacen('{', &format!(r#"{{"doc":"{}","#, round / 20), 1);
        let frame =
            [&[0][..], &registry.register("in-value", &SchemaText::new(schema)).unwrap().to_be_bytes()].concat();
        let numbered =
            |n: u32| CapturedRecord { partition: (n % PARTITIONS) as i32, ..avro("in", &frame, &n.to_be_bytes()) };
        // What counts is what the topic holds in the end. The timestamps are old, as in a migration, so a broker that
        // restarts forgets both this producer and the jobs', and cannot tell a batch that is sent again.
        reschema_sandbox::produce(kafka, &(100 * round..100 * (round + 1)).map(numbered).collect::<Vec<_>>()).ok();
        sleep(Duration::from_millis(50));
    }
}

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
