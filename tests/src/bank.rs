//! What the seeded fault test and its `bank_node` processes say to each other.
//!
//! All of them append to one journal. The kernel serialises appends, so the order of its lines is
//! an order in real time that needs no clock, and a line outlives a `kill -9` of its writer.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::libraries::Library;

pub const ACCOUNTS: i32 = 500;
pub const LEASE: Duration = Duration::from_secs(3);

/// Every process of a round has its own. The test itself is 0.
pub type NodeId = u32;

/// Tells an event from all others of a round, and rises within each publisher.
pub type Serial = i64;

/// The one argument of `bank_node`, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub node: NodeId,
    pub role: Role,
    pub release: Release,
    /// What it publishes or books through.
    pub library: Library,
    pub seed: u64,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Publisher,
    Worker,
}

/// The bank's releases differ in the versions that they publish and read, and in their consumers'
/// IDs and orderings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Release {
    /// It knows only the first version of an order.
    First,
    Second,
    Third,
    /// It gives the unordered observer a new ID, and forgets `renamed_from`.
    Forgetful,
    Mended,
}

/// Where a round takes place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub database_url: String,
    /// The brokers, if the round is on the Kafka engine.
    pub kafka: Option<String>,
    pub folder: PathBuf,
    /// Operators are at work, so the log is kept for seeks, and some events are parked for them.
    pub operated: bool,
}

impl Site {
    pub fn journal(&self) -> PathBuf {
        self.folder.join("journal")
    }

    /// The unordered observer refuses some events until this file exists.
    pub fn pardon(&self, serial: Serial) -> PathBuf {
        self.folder.join(format!("pardon-{serial}"))
    }

    /// Publishers begin transactions only while this file exists.
    pub fn green_light(&self) -> PathBuf {
        self.folder.join("publish")
    }
}

/// The consumers that note each delivery in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Observer {
    Fifo,
    Keyed,
    Unordered,
}

impl Observer {
    pub const ALL: [Self; 3] = [Self::Fifo, Self::Keyed, Self::Unordered];

    /// Its ID in the first release, with which its later ones begin.
    pub fn id(self) -> &'static str {
        ["fifo", "keyed", "unordered"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fault {
    KillWorker,
    KillPublisher,
    PauseWorker,
    PausePublisher,
    TerminateConnections,
    CrashDatabase,
    CrashKafka,
    KillLeader,
    /// A leader goes on answering clients, unaware that it has been replaced.
    CutOffLeader,
    AddPartitions,
    RecreateTopic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// Written before the call that publishes them.
    Publishing(Vec<Serial>),
    /// Written after the commit has returned.
    Committed(Vec<Serial>),
    /// So many published events were rolled back on purpose.
    RolledBack(usize),
    Handled(Observer, Serial),
    /// The unordered observer has had the event parked.
    Refused(Serial),
    /// What `status` said once all was quiet.
    Status(Audit),
    /// It hits this one node, or all of them.
    FaultBegins(Fault, Option<NodeId>),
    FaultEnds,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub observer: Observer,
    /// The lines of the journal, and the orders in the bank's table, at that moment.
    pub lines: usize,
    pub placed: usize,
    pub backlog: usize,
    pub dead_letters: usize,
    pub failing: bool,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub node: NodeId,
    /// Milliseconds since 1970.
    pub at: u64,
    pub note: Note,
}

#[derive(Debug)]
pub struct Journal {
    file: File,
    node: NodeId,
}

impl Journal {
    pub fn open(path: &Path, node: NodeId) -> Self {
        Self {
            file: File::options().create(true).append(true).open(path).expect("the journal"),
            node,
        }
    }

    pub fn note(&self, note: Note) {
        let at = SystemTime::UNIX_EPOCH.elapsed().expect("a sane clock").as_millis() as u64;
        let line = serde_json::to_string(&Line { node: self.node, at, note }).expect("JSON");
        // A kill can cut a write short. The first newline keeps the next line whole.
        (&self.file).write_all(format!("\n{line}\n").as_bytes()).expect("room for the journal");
    }
}

/// What a transfer's saga publishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    Confirmed,
    Compensated,
    CreditedLate,
}

/// Whether the saga is told of this transfer's credit. If not, only its deadline can end it.
pub fn is_announced(serial: Serial) -> bool {
    serial % 4 != 0
}
