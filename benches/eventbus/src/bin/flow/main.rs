//! Flow control on three nodes of one PostgreSQL.
//!
//! `flow URL` measures everything, and `flow URL PART` one part. It starts itself as `flow URL node WORK`.

mod cluster;

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use self::cluster::{Cluster, LEASE, Tick, now};

async fn rate(url: &str) -> Result<()> {
    let mut cluster = Cluster::start(url, "rate=100/s,ms=1").await?;
    cluster.fill(1, 10_000).await?;
    cluster.resume().await?;
    sleep(Duration::from_secs(8)).await;
    let killed = now();
    cluster.nodes[0].kill().await?;
    sleep(LEASE + Duration::from_secs(8)).await;
    let starts = Vec::from_iter(cluster.calls_of("0").iter().map(|it| it.began));
    let in_second = |from: f64| starts.iter().filter(|it| (from..from + 1.0).contains(it)).count();
    let most = starts.iter().map(|it| in_second(*it)).max().unwrap_or(0);
    let least = |from: f64, seconds: u64| {
        (0..seconds * 100).map(|it| in_second(from + it as f64 / 100.0)).min().unwrap_or(0)
    };
    let after = killed + LEASE.as_secs_f64() + 1.0;
    println!(
        "100/s: at most {most} starts in a second; at least {} before a kill, {} in the takeover and {} after it",
        least(killed - 7.0, 6),
        least(killed - 1.0, LEASE.as_secs() + 2),
        least(after, 5)
    );
    ensure!(most <= 110, "the rate was exceeded");
    cluster.stop().await
}

async fn concurrency(url: &str) -> Result<()> {
    let cluster = Cluster::start(url, "concurrency_per_tenant=2,ms=5").await?;
    cluster.fill(5, 1000).await?;
    let seconds = cluster.drain().await?;
    let most_of = |tenant: u32| {
        let calls = cluster.calls_of(&tenant.to_string());
        let running_at =
            |time| calls.iter().filter(|it| (it.began..it.ended).contains(&time)).count();
        calls.iter().map(|it| running_at(it.began)).max()
    };
    let most = (0..5).filter_map(most_of).max().unwrap_or(0);
    println!(
        "2 per tenant: at most {most} at once; 5 tenants with 1,000 calls of 5 ms each took {seconds:.1} s"
    );
    ensure!(most == 2, "the concurrency was not kept");
    cluster.stop().await
}

async fn fairness(url: &str) -> Result<()> {
    for backlog in [50_000, 500_000] {
        let cluster = Cluster::start(url, "fair,ms=10").await?;
        cluster.fill(1, backlog).await?;
        cluster.resume().await?;
        let mut waits = Vec::new();
        for key in 0..8 {
            let (tenant, began) = (format!("small-{key}"), now());
            cluster.publisher.publish(Tick { key }).tenant(&tenant).await?;
            while cluster.calls_of(&tenant).is_empty() {
                sleep(Duration::from_millis(100)).await;
            }
            waits.push(cluster.calls_of(&tenant)[0].began - began);
            sleep(Duration::from_millis(400)).await;
        }
        let memory = cluster.peak_memory()?;
        println!("fair, behind {backlog}: other tenants in turn waited {waits:.2?} s; {memory} MB");
        cluster.stop().await?;
    }
    Ok(())
}

async fn seconds_for(url: &str, work: &str, tenants: u32, each: u32) -> Result<f64> {
    let cluster = Cluster::start(url, work).await?;
    cluster.fill(tenants, each).await?;
    let seconds = cluster.drain().await?;
    cluster.stop().await?;
    Ok(seconds)
}

async fn tenants(url: &str) -> Result<()> {
    for (tenants, each) in [(100, 200), (10_000, 2), (10_000, 4)] {
        let seconds = seconds_for(url, "rate_per_tenant=1000/s", tenants, each).await?;
        println!("1000/s each, {tenants} tenants with {each} events: {seconds:.2} s");
    }
    Ok(())
}

async fn overhead(url: &str) -> Result<()> {
    for (handler, each) in [("", 3000), ("ms=1", 300)] {
        let unlimited = seconds_for(url, handler, 100, each).await?;
        for limit in [
            "rate=10000000/s",
            "concurrency=1000",
            "rate_per_tenant=1000000/s",
            "concurrency_per_tenant=1000",
            "fair",
        ] {
            let seconds = seconds_for(url, &format!("{limit},{handler}"), 100, each).await?;
            println!(
                "{limit},{handler}: {:.2} of {:.0} a second",
                unlimited / seconds,
                f64::from(100 * each) / unlimited
            );
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (url, parts) = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [url, "node", work] => {
            return Ok(cluster::node(work)?.run(*url).await?.until_signal().await?);
        }
        [url] => (*url, vec!["rate", "concurrency", "fairness", "tenants", "overhead"]),
        [url, parts @ ..] => (*url, parts.to_vec()),
        [] => anyhow::bail!("expected the store's URL"),
    };
    for part in parts {
        match part {
            "rate" => rate(url).await?,
            "concurrency" => concurrency(url).await?,
            "fairness" => fairness(url).await?,
            "tenants" => tenants(url).await?,
            "overhead" => overhead(url).await?,
            _ => anyhow::bail!("no part is called {part}"),
        }
    }
    Ok(())
}
