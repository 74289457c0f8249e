//! Real brokers and registries on loopback. Most tests share one of each.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use reschema_kafka::{Admin, ClientSettings};
use reschema_sandbox::RegistryServer;
use reschema_wire::Registry;

use super::java::{OLDER_SERVICES, PEER, RECENT_JAVA, SERVICES, ZOOKEEPER_SERVICES, class_path, succeed};
use super::{Folder, wait_until};

const QUICK_START: &str = "-XX:TieredStopAtLevel=1";
const LOG_LINES_SHOWN: usize = 40;

pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start(1, ""));
/// Every container of the image `apache/kafka` has this id unless it is given another.
pub const IMAGE_CLUSTER_ID: &str = "5L6g3nShT-eMCtK--X86sw";
/// For jobs between two clusters.
pub static SECOND_KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::with_cluster_id(IMAGE_CLUSTER_ID, ""));
/// For jobs whose records have no schemas. Nothing is ever registered in it.
pub static EMPTY_REGISTRY: LazyLock<RegistryServer> = LazyLock::new(|| RegistryServer::start().unwrap());
pub static APICURIO: LazyLock<Apicurio> = LazyLock::new(Apicurio::start);
pub static APICURIO_3: LazyLock<Apicurio> = LazyLock::new(Apicurio::version_3);

/// A Java process in a folder of its own.
pub struct Server {
    java: String,
    arguments: Vec<String>,
    port: u16,
    shell: Option<Child>,
    folder: Folder,
}

pub struct Kafka {
    pub address: String,
    pub nodes: Vec<Server>,
}

pub struct Apicurio {
    pub url: String,
    _server: Server,
}

impl Server {
    fn new(java: &str, port: u16, folder: Folder, arguments: &[&str]) -> Self {
        let mut server = Self {
            java: java.to_owned(),
            arguments: [QUICK_START].iter().chain(arguments).map(|argument| (*argument).to_owned()).collect(),
            port,
            shell: None,
            folder,
        };
        server.launch();
        server
    }

    /// Statics are never dropped, so a shell ends the server and removes its folder when its standard input
    /// closes, which happens however the tests end.
    pub fn launch(&mut self) {
        let script = r#"trap '' INT; "$JAVA" -Xmx768m "$@" >>log 2>&1 & read -r keep; kill -9 $!; wait; [ "$keep" ] || rm -rf "$0""#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(self.folder.path("")).args(&self.arguments).current_dir(self.folder.path(""));
        command.env("JAVA", &self.java);
        self.shell = Some(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }

    /// As `kill -9` does. Its files stay.
    pub fn kill(&mut self) {
        if let Some(mut shell) = self.shell.take() {
            shell.stdin.take().unwrap().write_all(b"keep\n").unwrap();
            shell.wait().unwrap();
        }
    }

    pub fn await_port(&self) {
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        // The log goes with the folder, and may be all that says why a test failed.
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.folder.path("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last_lines = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("The log of the server on port {} ends:\n{last_lines}", self.port);
        }
    }
}

impl Kafka {
    pub fn start(count: usize, settings: &str) -> Self {
        Self::with_listener(count, settings, "", &[])
    }

    /// A version that keeps its transactions whole when it is killed.
    pub fn older(count: usize) -> Self {
        Self::out_of(&class_path(&OLDER_SERVICES), &random_cluster_id(), count, "", "", &[])
    }

    /// One broker of Kafka 2.8. The first node is its ZooKeeper.
    pub fn version_2_8(settings: &str) -> Self {
        let ([zookeeper_port, port], class_path) = (free_ports(), class_path(&ZOOKEEPER_SERVICES));
        let start = |port, class, settings: String| {
            let folder = Folder::new();
            folder.write("settings", settings);
            let server = Server::new("java", port, folder, &["-cp", &class_path, class, "settings"]);
            server.await_port();
            server
        };
        let zookeeper =
            format!("dataDir=data\nclientPort={zookeeper_port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false");
        let zookeeper = start(zookeeper_port, "org.apache.zookeeper.server.ZooKeeperServerMain", zookeeper);
        let broker = format!(
            "zookeeper.connect=127.0.0.1:{zookeeper_port}\nlisteners=PLAINTEXT://127.0.0.1:{port}\n{}{settings}",
            broker_settings(1)
        );
        let kafka =
            Self { address: format!("127.0.0.1:{port}"), nodes: vec![zookeeper, start(port, "kafka.Kafka", broker)] };
        wait_until("the broker has joined its cluster", || {
            Admin::connect(&ClientSettings::for_servers(&kafka.address), "tests").is_ok()
        });
        kafka
    }

    /// One broker, whose settings may name the classes of `java/`.
    pub fn with_cluster_id(cluster: &str, settings: &str) -> Self {
        Self::out_of(&PEER, cluster, 1, settings, "", &[])
    }

    /// For benchmarks: slower to start, and then at its full speed.
    pub fn compiled() -> Self {
        let mut kafka = Self::start(1, "");
        let node = &mut kafka.nodes[0];
        node.kill();
        node.arguments.retain(|argument| argument != QUICK_START);
        node.launch();
        node.await_port();
        kafka
    }

    /// `listener` is one more, such as `SASL_SSL://127.0.0.1:9093`.
    pub fn with_listener(count: usize, settings: &str, listener: &str, format_flags: &[&str]) -> Self {
        Self::out_of(&PEER, &random_cluster_id(), count, settings, listener, format_flags)
    }

    fn out_of(
        class_path: &str,
        cluster: &str,
        count: usize,
        settings: &str,
        listener: &str,
        format_flags: &[&str],
    ) -> Self {
        let ports: Vec<[u16; 2]> = (0..count).map(|_| free_ports()).collect();
        let voters: Vec<_> = ports.iter().enumerate().map(|(id, [_, port])| format!("{id}@127.0.0.1:{port}")).collect();
        let voters = voters.join(",");
        let common = broker_settings(count);
        let node = |(id, [port, controller]): (usize, &[u16; 2])| {
            let listeners = format!("PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},{listener}");
            let folder = Folder::new();
            let listeners = listeners.trim_end_matches(',');
            let settings = format!(
                "process.roles=broker,controller\nnode.id={id}\n\
                 listeners={listeners}\nadvertised.listeners={listeners}\n\
                 listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n\
                 controller.listener.names=CONTROLLER\ncontroller.quorum.voters={voters}\n\
                 broker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500\n{common}{settings}"
            );
            folder.write("kafka.properties", settings);
            let format = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", "kafka.properties"];
            succeed(
                Command::new("java")
                    .current_dir(folder.path(""))
                    .args(["-cp", class_path])
                    .args(format)
                    .args(format_flags),
            );
            Server::new("java", *port, folder, &["-cp", class_path, "kafka.Kafka", "kafka.properties"])
        };
        let nodes: Vec<_> = ports.iter().enumerate().map(node).collect();
        nodes.iter().for_each(Server::await_port);
        Self {
            address: nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect::<Vec<_>>().join(","),
            nodes,
        }
    }
}

impl Apicurio {
    /// Version 2.3.1.
    pub fn start() -> Self {
        let [port] = free_ports();
        Self::out_of("java", "apicurio-2.3.1.Final/apicurio-registry-app-2.3.1.Final-runner.jar", "v6", port, &[])
    }

    pub fn version_3() -> Self {
        let [port, management_port] = free_ports();
        let settings = [
            "-Dquarkus.management.host=127.0.0.1",
            &format!("-Dquarkus.management.port={management_port}"),
            "-Dquarkus.otel.sdk.disabled=true",
        ];
        Self::out_of(&RECENT_JAVA, "apicurio-3.3.3/quarkus-run.jar", "v7", port, &settings)
    }

    fn out_of(java: &str, jar: &str, api: &str, port: u16, settings: &[&str]) -> Self {
        let jar = SERVICES.join(jar);
        let listener = ["-Dquarkus.http.host=127.0.0.1", &format!("-Dquarkus.http.port={port}")];
        let arguments = [&listener, settings, &["-jar", jar.to_str().unwrap()]].concat();
        let server = Server::new(java, port, Folder::new(), &arguments);
        let url = format!("http://127.0.0.1:{port}/apis/ccompat/{api}");
        let registry = Registry::builder(&url).retries(0).build().unwrap();
        wait_until("Apicurio answers", || registry.subjects().is_ok());
        Self { url, _server: server }
    }
}

/// For a cluster of so many brokers, of any version.
fn broker_settings(count: usize) -> String {
    let in_sync = count.min(2);
    format!(
        "log.dirs=data\nauto.create.topics.enable=false\n\
         default.replication.factor={count}\nmin.insync.replicas={in_sync}\n\
         offsets.topic.replication.factor={count}\noffsets.topic.num.partitions={count}\n\
         transaction.state.log.replication.factor={count}\ntransaction.state.log.min.isr={in_sync}\n\
         transaction.state.log.num.partitions={count}\ntransaction.abort.timed.out.transaction.cleanup.interval.ms=500\n\
         group.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=1000\n\
         log.retention.ms=-1\n"
    )
}

fn random_cluster_id() -> String {
    format!("{}A", std::iter::repeat_with(fastrand::alphanumeric).take(21).collect::<String>())
}

/// A server takes seconds to bind its port, and no other socket may take it meanwhile. So no port is given twice, and
/// all lie below those that the system gives out.
pub fn free_ports<const N: usize>() -> [u16; N] {
    static UNUSED: LazyLock<Mutex<Range<u16>>> = LazyLock::new(|| Mutex::new(fastrand::u16(11_000..28_000)..32_768));
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    [(); N].map(|()| UNUSED.lock().unwrap().find(is_free).expect("a port is free"))
}
