//! The forwarder as a consumer of the log, so that it is leased, saved and steered like any other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::FORWARDER;
use super::forwarder::Forwarder;
use super::source::KafkaSource;
use crate::consumer::attempt::Attempt;
use crate::consumer::config::Config;
use crate::consumer::definition::Definition;
use crate::consumer::failure::Failure;
use crate::error::Result;
use crate::scheduler::WINDOW;

/// Half the window, so that the next batch is read while this one is sent.
const BATCH: usize = WINDOW as usize / 2;
/// How long a node that is stopping still waits for Kafka's answers.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// A node that is no worker registers it and never calls it, so it need not `connect`.
pub(super) fn forwarder(store: &Arc<KafkaSource>, connect: bool) -> Result<Definition> {
    let forwarder = Arc::new(Mutex::new(Forwarder::new(store.clone(), connect)?));
    // Only Kafka's refusal parks an event, and that needs no budget.
    let config = Config::fifo().batch(BATCH).attempts(u32::MAX);
    Ok(Definition {
        id: FORWARDER.to_owned(),
        config: Config { selection: Some(store.forwarded()), ..config },
        probes: Vec::new(),
        requirements: Vec::new(),
        saga: None,
        handler: Box::new(move |attempt| Box::pin(forward(forwarder.clone(), attempt))),
    })
}

async fn forward(forwarder: Arc<Mutex<Forwarder>>, attempt: Attempt<'_>) -> Result<(), Failure> {
    let records: Vec<_> = attempt.events().iter().map(|delivery| &*delivery.record).collect();
    let stopped = async {
        attempt.events()[0].signal.begun().await;
        tokio::time::sleep(LAST_WAIT).await;
    };
    let mut forwarder = forwarder.lock().await;
    tokio::select! {
        outcome = forwarder.forward(&records) => outcome,
        () = stopped => Err(Failure::refunded("the broker stopped before Kafka answered")),
    }
}
