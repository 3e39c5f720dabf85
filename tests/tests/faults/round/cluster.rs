//! The servers and processes of a round, and the harm that can be done to them.

use std::path::PathBuf;
use std::time::Duration;

use eventbus_tests::bank::{Assignment, Fault, Journal, LEASE, NodeId, Note, Role, Site};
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
    process: Child,
}

pub struct Cluster {
    pub site: Site,
    pub pool: PgPool,
    nodes: Vec<Node>,
    last_id: NodeId,
    pub rng: Rng,
    journal: Journal,
    _database: PostgresDatabase,
    server: Server,
    kafka: Option<Server>,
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
        };
        let journal = Journal::open(&site.journal(), 0);
        Self {
            site,
            pool,
            nodes: Vec::new(),
            last_id: 0,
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
        let of_kafka = self.kafka.as_ref().map(|_| CrashKafka);
        of_nodes.into_iter().chain(of_database).chain(of_kafka).collect()
    }

    pub async fn start_nodes(&mut self) {
        for role in [Role::Publisher, Role::Worker].repeat(NODES_PER_ROLE) {
            self.start_node(role).await;
        }
    }

    async fn start_node(&mut self, role: Role) {
        self.last_id += 1;
        let assignment = Assignment {
            node: self.last_id,
            role,
            seed: self.rng.u64(..),
            site: self.site.clone(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_bank_node"));
        let process = Child::spawn(command.arg(serde_json::to_string(&assignment).unwrap()));
        process.stdout.wait_for_line("running").await;
        self.nodes.push(Node { id: self.last_id, role, process });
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
        }
    }

    async fn kill(&mut self, fault: Fault, role: Role) {
        let victim = self.pick(role);
        let mut victim = self.nodes.remove(victim);
        assert!(victim.process.is_running(), "node {} ended by itself", victim.id);
        self.journal.note(Note::FaultBegins(fault, Some(victim.id)));
        victim.process.kill().await;
        self.journal.note(Note::FaultEnds);
        self.start_node(role).await;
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
    pub async fn replace_a_worker(&mut self) {
        let old = self.pick(Role::Worker);
        self.start_node(Role::Worker).await;
        self.nodes.remove(old).stop().await;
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
