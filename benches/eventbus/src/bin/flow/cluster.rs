//! Three nodes, each a process, which run one consumer and report its calls.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use eventbus::{Broker, Builder, Config, Delivery, Registration, event};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub const LEASE: Duration = Duration::from_secs(3);
const ID: &str = "limited";

#[event(name = "bench.ticked.v1", key = key)]
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Tick {
    pub key: u32,
}

/// Times are seconds since 1970.
#[derive(Clone)]
pub struct Call {
    pub tenant: String,
    pub began: f64,
    pub ended: f64,
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// `work` is the consumer's arguments, separated by commas. With `ms`, its handler takes so long and
/// reports each call; without, it does nothing.
pub fn node(work: &str) -> Result<Builder> {
    let (mut config, mut wait) = (Config::keyed(), None);
    for argument in work.split(',').filter(|it| !it.is_empty()) {
        match argument.split_once('=').unwrap_or((argument, "")) {
            ("ms", ms) => wait = Some(Duration::from_millis(ms.parse()?)),
            ("fair", _) => config = config.fair(),
            ("rate", rate) => config = config.rate(rate),
            ("rate_per_tenant", rate) => config = config.rate_per_tenant(rate),
            ("concurrency", calls) => config = config.concurrency(calls.parse()?),
            ("concurrency_per_tenant", calls) => {
                config = config.concurrency_per_tenant(calls.parse()?)
            }
            _ => anyhow::bail!("unknown argument {argument}"),
        }
    }
    let handler = move |tick: Delivery<Tick>| async move {
        if let Some(wait) = wait {
            let began = now();
            tokio::time::sleep(wait).await;
            println!("{} {began} {}", tick.metadata().tenant().unwrap_or_default(), now());
        }
    };
    Ok(eventbus::builder().lease(LEASE).subscribe(Registration::new(ID, config, handler)))
}

pub struct Cluster {
    pub publisher: Broker,
    pub nodes: Vec<Child>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Cluster {
    /// The store is new, and the consumer is paused.
    pub async fn start(url: &str, work: &str) -> Result<Self> {
        let pool = sqlx::PgPool::connect(url).await?;
        sqlx::raw_sql("drop schema if exists eventbus cascade").execute(&pool).await?;
        let publisher = node(work)?.publish_only().run(pool).await?;
        publisher.admin().pause(ID).await?;
        let mut cluster = Self { publisher, nodes: Vec::new(), calls: Arc::default() };
        for _ in 0..3 {
            let mut command = Command::new(std::env::current_exe()?);
            let mut node = command
                .args([url, "node", work])
                .stdout(Stdio::piped())
                .kill_on_drop(true)
                .spawn()?;
            let mut lines = BufReader::new(node.stdout.take().context("no pipe")?).lines();
            let calls = cluster.calls.clone();
            tokio::spawn(async move {
                while let Some(line) = lines.next_line().await.ok()? {
                    let [tenant, began, ended] = Vec::from_iter(line.split(' '))[..] else { break };
                    let call = Call {
                        tenant: tenant.into(),
                        began: began.parse().ok()?,
                        ended: ended.parse().ok()?,
                    };
                    calls.lock().ok()?.push(call);
                }
                Some(())
            });
            cluster.nodes.push(node);
        }
        Ok(cluster)
    }

    /// Gives each of so many tenants so many events, one tenant after another, each with its own key.
    pub async fn fill(&self, tenants: u32, each: u32) -> Result<()> {
        for tenant in 0..tenants {
            for first in (0..each).step_by(5000) {
                let ticks =
                    (first..each.min(first + 5000)).map(|n| Tick { key: tenant * each + n });
                self.publisher.publish_all(ticks).tenant(tenant.to_string()).await?;
            }
        }
        Ok(())
    }

    /// Waits until the nodes have shared the lanes and relayed all, and lets them work.
    pub async fn resume(&self) -> Result<()> {
        tokio::time::sleep(Duration::from_secs(2)).await;
        while self.publisher.admin().status().await?.unrelayed > 0 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(self.publisher.admin().resume(ID).await?)
    }

    /// The seconds from resuming until the store shows no backlog.
    pub async fn drain(&self) -> Result<f64> {
        self.resume().await?;
        let began = Instant::now();
        while self.publisher.admin().status().await?.consumers[0].backlog > 0 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(began.elapsed().as_secs_f64())
    }

    pub fn calls_of(&self, tenant: &str) -> Vec<Call> {
        let calls = self.calls.lock().expect("no reader panics");
        calls.iter().filter(|it| it.tenant == tenant).cloned().collect()
    }

    /// The most memory that a node has had, in MB.
    pub fn peak_memory(&self) -> Result<u64> {
        let peak = |node: &Child| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", node.id()?)).ok()?;
            let line = status.lines().find(|it| it.starts_with("VmHWM"))?;
            line.split_whitespace().nth(1)?.parse::<u64>().ok()
        };
        Ok(self.nodes.iter().filter_map(peak).max().context("no node runs")? * 1024 / 1_000_000)
    }

    pub async fn stop(mut self) -> Result<()> {
        for node in &mut self.nodes {
            node.kill().await?;
        }
        Ok(self.publisher.stop().await?)
    }
}
