use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use bench_harness::{Contestant, Event, Scenario, Tally};
use tokio::sync::mpsc;

/// A bounded tokio channel that moves events by value.
pub struct Channel {
    sender: mpsc::Sender<Event>,
    receiver: Mutex<Option<mpsc::Receiver<Event>>>,
}

impl Contestant for Channel {
    async fn install(_: &Scenario) -> Result<()> {
        Ok(())
    }

    async fn open(_: &Scenario) -> Result<Self> {
        let (sender, receiver) = mpsc::channel(1024);
        Ok(Self { sender, receiver: Mutex::new(Some(receiver)) })
    }

    async fn publish(&self, event: Event) -> Result<()> {
        Ok(self.sender.send(event).await?)
    }

    async fn fill(&self, _: Vec<Event>) -> Result<()> {
        bail!("a channel keeps no backlog from one process to the next")
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        let mut receiver = self.receiver.lock().unwrap().take().context("already consuming")?;
        tokio::spawn(async move {
            while let Some(event) = receiver.recv().await {
                tally.record(0, &event);
            }
        });
        Ok(())
    }

    async fn settled(&self) -> Result<bool> {
        Ok(self.sender.capacity() == self.sender.max_capacity())
    }
}
