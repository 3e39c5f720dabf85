//! Runs one module, unchanged, on the engine that the arguments choose.
//!
//! ```sh
//! cargo run --example engines -- memory:
//! cargo run --example engines -- sqlite://parcels.db
//! cargo run --example engines -- postgres://localhost/parcels
//! cargo run --example engines --features kafka -- sqlite://outbox.db localhost:9092
//! ```

mod parcels;

use anyhow::{Result, bail};

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_env_filter("error").with_writer(std::io::stderr).init();
    let records = parcels::Records::default();
    let builder = eventbus::builder().state(records.clone());

    // The only lines that know the engine.
    let broker = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [url] => builder.run(url).await?,
        #[cfg(feature = "kafka")]
        [store, brokers, prefix @ ..] if prefix.len() <= 1 => {
            builder.run(eventbus::Kafka::new(brokers, store).topic_prefix(prefix.concat())).await?
        }
        _ => bail!(
            "usage: engines URL, or with the feature `kafka`, engines URL BROKERS [TOPIC_PREFIX]"
        ),
    };

    parcels::work_a_day(&broker).await?;
    broker.settled().await?;
    print!("{records}");
    Ok(broker.stop().await?)
}
