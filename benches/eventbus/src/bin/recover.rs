//! How long a backlog takes to drain, without and after the death of the node that had it.
//!
//! `recover URL` measures. It starts itself as `recover URL ID ORDER` to be the node that dies.

use std::time::{Duration, Instant};

use anyhow::Result;
use eventbus::{Builder, Config, Delivery, Registration, event};

const EVENTS: u32 = 20_000;
const LEASE: Duration = Duration::from_secs(1);

#[event(name = "bench.ticked.v1", key = key)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Tick {
    key: u32,
}

fn node(id: &str, order: &str, dies: bool) -> Builder {
    let config = match order {
        "fifo" => Config::fifo(),
        "keyed" => Config::keyed(),
        _ => Config::unordered(),
    };
    let handler = move |_: Delivery<Tick>| async move {
        if dies {
            tokio::time::sleep(Duration::from_millis(300)).await;
            std::process::exit(1);
        }
    };
    eventbus::builder().lease(LEASE).subscribe(Registration::new(id, config, handler))
}

async fn drain(url: &str, id: &str, order: &str, after_a_death: bool) -> Result<u128> {
    let publisher = node(id, order, false).publish_only().run(url).await?;
    publisher.publish_all((0..EVENTS).map(|n| Tick { key: n % 1000 })).await?;
    let relay = eventbus::run(url).await?;
    relay.settled().await?;
    relay.stop().await?;
    if after_a_death {
        tokio::process::Command::new(std::env::current_exe()?)
            .args([url, id, order])
            .status()
            .await?;
        tokio::time::sleep(LEASE * 3 / 2).await;
    }
    let began = Instant::now();
    let worker = node(id, order, false).run(url).await?;
    worker.settled().await?;
    let took = began.elapsed().as_millis();
    tokio::try_join!(worker.stop(), publisher.stop())?;
    Ok(took)
}

#[tokio::main]
async fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [url, id, order] => node(id, order, true).run(url).await?.until_signal().await?,
        [url] => {
            for order in ["fifo", "keyed", "unordered"] {
                let (mut clean, mut killed) = (Vec::new(), Vec::new());
                for round in 0..3 {
                    clean.push(drain(url, &format!("{order}-{round}"), order, false).await?);
                    killed.push(drain(url, &format!("{order}-{round}-killed"), order, true).await?);
                }
                println!("{order}: {clean:?} ms, and after a kill {killed:?} ms");
            }
        }
        _ => anyhow::bail!("expected the store's URL"),
    }
    Ok(())
}
