//! The servers and processes of a round, and the harm that can be done to them.

use std::path::PathBuf;
use std::time::Duration;

use eventbus_tests::bank::{Assignment, Fault, Journal, LEASE, NodeId, Note, Release, Role, Site};
use eventbus_tests::libraries::Library;
use eventbus_tests::support::{Child, PostgresDatabase, Server};
use fastrand::Rng;
use sqlx::PgPool;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::sleep;

use super::history;

const NODES_PER_ROLE: usize = 3;

struct Node {
    id: NodeId,
    role: Role,
    release: Release,
    process: Child,
}

pub struct Cluster {
    pub site: Site,
    pub pool: PgPool,
    nodes: Vec<Node>,
    last_id: NodeId,
    /// For publishers, and for workers.
    pub libraries: [Vec<Library>; 2],
    pub rng: Rng,
    pub journal: Journal,
    _database: PostgresDatabase,
    server: Server,
    pub kafka: Option<Server>,
    folder: TempDir,
}

impl Cluster {
    /// The servers, with no node yet. With `kafka`, the nodes run on that engine.
    pub async fn new(rng: Rng, kafka: Option<Server>) -> Self {
        let server = Server::create("postgres", &[]).await;
        let database = PostgresDatabase::on(server.address()).await;
        let folder = TempDir::with_prefix("eventbus-round-").unwrap();
        let pool = database.pool().await;
        history::create_tables(&pool).await;
        let site = Site {
            database_url: database.url(),
            kafka: kafka.as_ref().map(|server| server.address().to_owned()),
            folder: folder.path().to_owned(),
            operated: false,
        };
        let journal = Journal::open(&site.journal(), 0);
        Self {
            site,
            pool,
            nodes: Vec::new(),
            last_id: 0,
            libraries: [vec![Library::Sqlx], vec![Library::Sqlx]],
            rng,
            journal,
            _database: database,
            server,
            kafka,
            folder,
        }
    }

    pub fn keep_journal(&mut self) -> PathBuf {
        self.folder.disable_cleanup(true);
        self.site.journal()
    }

    pub fn possible_faults(&self) -> Vec<Fault> {
        use Fault::*;
        let of_nodes = [KillWorker, KillPublisher, PauseWorker, PausePublisher];
        let of_database = [TerminateConnections, CrashDatabase];
        let of_kafka = match self.kafka.as_ref().map(|it| it.address().contains(',')) {
            None => vec![],
            Some(false) => vec![CrashKafka, AddPartitions, RecreateTopic],
            Some(true) => vec![KillLeader, CutOffLeader, AddPartitions, RecreateTopic],
        };
        of_nodes.into_iter().chain(of_database).chain(of_kafka).collect()
    }

    pub async fn start_nodes(&mut self) {
        for role in [Role::Publisher, Role::Worker].repeat(NODES_PER_ROLE) {
            self.start_node(role, Release::First).await;
        }
    }

    pub async fn start_node(&mut self, role: Role, release: Release) {
        self.last_id += 1;
        let assignment = Assignment {
            node: self.last_id,
            role,
            release,
            library: self.next_library(role),
            seed: self.rng.u64(..),
            site: self.site.clone(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_bank_node"));
        let process = Child::spawn(command.arg(serde_json::to_string(&assignment).unwrap()));
        process.stdout.wait_for_line("running").await;
        self.nodes.push(Node { id: self.last_id, role, release, process });
    }

    /// The nodes of a role take turns among the libraries.
    fn next_library(&mut self, role: Role) -> Library {
        let libraries = &mut self.libraries[role as usize];
        libraries.rotate_left(1);
        libraries[0]
    }

    fn pick(&mut self, role: Role) -> usize {
        let of_role: Vec<_> =
            (0..self.nodes.len()).filter(|&at| self.nodes[at].role == role).collect();
        self.rng.choice(of_role).unwrap()
    }

    /// Returns once the fault is over, which may be long before the nodes have recovered from it.
    pub async fn inflict(&mut self, fault: Fault) {
        // Half of the pauses and outages outlast a lease.
        let longest = if self.rng.bool() { LEASE / 10 } else { LEASE * 3 / 2 };
        let length = longest.mul_f64(0.7 + 0.3 * self.rng.f64());
        match fault {
            Fault::KillWorker => self.kill(fault, Role::Worker).await,
            Fault::KillPublisher => self.kill(fault, Role::Publisher).await,
            Fault::PauseWorker => self.pause(fault, Role::Worker, length).await,
            Fault::PausePublisher => self.pause(fault, Role::Publisher, length).await,
            Fault::TerminateConnections => {
                self.journal.note(Note::FaultBegins(fault, None));
                let terminate = "select pg_terminate_backend(pid) from pg_stat_activity
                    where usename = current_user and pid <> pg_backend_pid() and random() < $1";
                let share = 0.3 + self.rng.f64();
                sqlx::query(terminate).bind(share).execute(&self.pool).await.unwrap();
                self.journal.note(Note::FaultEnds);
            }
            Fault::CrashDatabase => crash(&self.journal, fault, &self.server, length).await,
            Fault::CrashKafka => {
                crash(&self.journal, fault, self.kafka.as_ref().unwrap(), length).await;
            }
            #[cfg(feature = "kafka")]
            of_kafka => super::kafka::inflict(self, of_kafka, length).await,
            #[cfg(not(feature = "kafka"))]
            of_kafka => panic!("{of_kafka:?} needs Kafka"),
        }
    }

    async fn kill(&mut self, fault: Fault, role: Role) {
        let victim = self.pick(role);
        let mut victim = self.nodes.remove(victim);
        assert!(victim.process.is_running(), "node {} ended by itself", victim.id);
        self.journal.note(Note::FaultBegins(fault, Some(victim.id)));
        victim.process.kill().await;
        self.journal.note(Note::FaultEnds);
        self.start_node(role, victim.release).await;
    }

    async fn pause(&mut self, fault: Fault, role: Role, length: Duration) {
        let victim = self.pick(role);
        let victim = &self.nodes[victim];
        self.journal.note(Note::FaultBegins(fault, Some(victim.id)));
        victim.process.signal("STOP").await;
        sleep(length).await;
        victim.process.signal("CONT").await;
        self.journal.note(Note::FaultEnds);
    }

    /// A step of a rolling deploy. It is no fault, and so excuses nothing.
    pub async fn replace_one(&mut self, role: Role, release: Release) {
        let old = self.pick(role);
        self.start_node(role, release).await;
        self.nodes.remove(old).stop().await;
    }

    /// A whole rolling deploy, or a restart of every node of the role.
    pub async fn replace_all(&mut self, role: Role, release: Release) {
        for _ in 0..NODES_PER_ROLE {
            let oldest = self.nodes.iter().position(|node| node.role == role);
            self.start_node(role, release).await;
            if let Some(oldest) = oldest.filter(|_| self.count(role) > NODES_PER_ROLE) {
                self.nodes.remove(oldest).stop().await;
            }
        }
    }

    fn count(&self, role: Role) -> usize {
        self.nodes.iter().filter(|node| node.role == role).count()
    }

    pub fn has_only_first_workers(&self) -> bool {
        self.nodes.iter().all(|node| node.role != Role::Worker || node.release == Release::First)
    }

    /// No trouble may outlast the fault that caused it.
    pub async fn await_health(&mut self) {
        for node in &mut self.nodes {
            node.process.send("health").await;
            node.process.stdout.wait_for_line("all is well").await;
        }
    }

    pub async fn stop_nodes(&mut self, role: Role) {
        let leaving = self.nodes.extract_if(.., |node| node.role == role);
        futures_util::future::join_all(leaving.map(Node::stop)).await;
    }
}

impl Node {
    async fn stop(mut self) {
        self.process.signal("TERM").await;
        let status = self.process.wait().await;
        assert!(status.success(), "node {} ended with {status}", self.id);
    }
}

async fn crash(journal: &Journal, fault: Fault, server: &Server, length: Duration) {
    journal.note(Note::FaultBegins(fault, None));
    server.crash().await;
    sleep(length).await;
    server.start().await;
    journal.note(Note::FaultEnds);
}
