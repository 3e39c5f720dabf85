//! Waits that end the test instead of hanging it.

use std::time::Duration;

use tokio::sync::watch;

/// Long enough for an overloaded machine. A passing test never waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// The future's output. It fails the test after [`TEST_TIMEOUT`].
pub async fn within<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    let output = tokio::time::timeout(TEST_TIMEOUT, future).await;
    output.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until the answer is yes. It is for states that give no signal, such as a table's rows.
pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    within(what, async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Holds handlers up until the test opens it. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn closed() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub fn is_open(&self) -> bool {
        *self.0.borrow()
    }

    /// Resolves once the gate is open.
    pub async fn pass(&self) {
        self.0.subscribe().wait_for(|open| *open).await.expect("this gate is a sender");
    }
}
