//! The forwarder as a consumer of the log, so that it is leased, saved and steered like any other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::engine::kafka::{Forwarder, KafkaStore};
use crate::engine::partition::FORWARDER;
use crate::policy::WINDOW;
use crate::runtime::call::Call;
use crate::runtime::definition::Definition;
use crate::vocabulary::config::Config;
use crate::vocabulary::error::Result;
use crate::vocabulary::failure::Failure;

/// Half the window, so that the next batch is read while this one is sent.
const BATCH: usize = WINDOW as usize / 2;
/// How long a node that is stopping still waits for Kafka's answers.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// A node that only publishes registers it and never calls it, so it need not `connect`.
pub(super) fn forwarder(store: &Arc<KafkaStore>, connect: bool) -> Result<Definition> {
    let forwarder = Arc::new(Mutex::new(Forwarder::new(store.clone(), connect)?));
    // Only Kafka's refusal parks an event, and that needs no budget.
    let config = Config::fifo().batch(BATCH).attempts(u32::MAX);
    Ok(Definition {
        id: FORWARDER.to_owned(),
        config: Config { selection: Some(store.forwarded()), ..config },
        probes: Vec::new(),
        needs: Vec::new(),
        handler: Box::new(move |call| Box::pin(forward(forwarder.clone(), call))),
    })
}

async fn forward(forwarder: Arc<Mutex<Forwarder>>, call: Call<'_>) -> Result<(), Failure> {
    let records: Vec<_> = call.deliveries.iter().map(|delivery| &*delivery.record).collect();
    let stopped = async {
        call.node.shutdown.begun.cancelled().await;
        tokio::time::sleep(LAST_WAIT).await;
    };
    let mut forwarder = forwarder.lock().await;
    tokio::select! {
        outcome = forwarder.forward(&records) => outcome,
        () = stopped => Err(Failure::excused("the broker stopped before Kafka answered")),
    }
}
