use anyhow::{Context, Result};
use serde::Deserialize;

/// One run, as `benches/run` describes it. `benches/README.md` explains the fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub contestant: String,
    pub work: Work,
    pub store: Store,
    pub url: String,
    pub brokers: String,
    pub topic: String,
    pub events: usize,
    pub writers: usize,
    pub consumers: usize,
    pub order: Order,
    pub live: bool,
    pub relayed: bool,
    pub transactional: bool,
    pub batch: Batch,
    pub nodes: usize,
    pub wait_ms: u64,
    #[serde(default)]
    pub library: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Publish,
    Drain,
    Latency,
    Snapshot,
    Idle,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Memory,
    Sqlite,
    Postgres,
    Kafka,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Fifo,
    Keyed,
    Unordered,
    /// Not checked, like `Unordered`, but the contestant picks its mode.
    Any,
}

/// How eventbus's transactional handler writes a batch, if it takes one.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Batch {
    None,
    InsertEach,
    InsertAll,
}

impl Scenario {
    /// Reads the scenario from the command line.
    pub fn from_arguments() -> Result<Self> {
        let json = std::env::args().nth(2).context("expected two arguments: STEP SCENARIO")?;
        serde_json::from_str(&json).context("the scenario is not valid")
    }

    /// The same for every contestant, and enough that no writer waits for a connection.
    pub fn pool_size(&self) -> u32 {
        (self.writers + self.consumers + 16) as u32
    }

    /// How many of the first events open connections and prepare statements, off the clock.
    pub(crate) fn warm_up(&self) -> usize {
        self.events / 10
    }
}
