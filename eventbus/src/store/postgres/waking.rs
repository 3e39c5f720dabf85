//! `LISTEN` and `NOTIFY`, as a hint on top of polling.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::postgres::{PgListener, PgPoolOptions};
use sqlx::{Executor as _, PgPool};
use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::store::errors::answered;

/// Transactions that notify commit one at a time across the whole server, so a process notifies
/// at most this often. A node that was woken so recently is still polling eagerly.
const NOTIFY_EVERY: Duration = Duration::from_millis(5);
/// Publications that follow each other more closely than that keep nodes polling by themselves.
const NOTIFY_IN_A_STREAM_EVERY: Duration = Duration::from_millis(50);

/// A quiet connection is asked for a sign of life this often.
const CHECK_EVERY: Duration = Duration::from_secs(15);

pub(super) struct Waking {
    channel: String,
    settings: PgPoolOptions,
    last: Mutex<Option<Last>>,
}

#[derive(Clone, Copy)]
struct Last {
    published: Instant,
    notified: Instant,
}

impl Waking {
    pub fn new(channel: String, settings: PgPoolOptions) -> Self {
        Self { channel, settings, last: Mutex::new(None) }
    }

    /// Whether this publication should notify.
    pub fn is_due(&self) -> bool {
        let now = Instant::now();
        let mut last = self.last.lock();
        let recent = last.filter(|last| {
            now - last.published < NOTIFY_EVERY && now - last.notified < NOTIFY_IN_A_STREAM_EVERY
        });
        *last = Some(Last { published: now, notified: recent.map_or(now, |it| it.notified) });
        recent.is_none()
    }

    pub async fn listen(&self, application: &PgPool, wake: &Notify) -> Result<()> {
        // A listener that is dropped keeps its connection until the server answers it, which a
        // stalled server never does. So each one gets a pool of its own.
        let options = (*application.connect_options()).clone();
        let pool = self.settings.clone().max_connections(1).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        answered(async {
            listener.execute("set idle_session_timeout = 0").await?;
            Ok(listener.listen(&self.channel).await?)
        })
        .await?;
        loop {
            // The first time round, this makes up for what was missed while not listening.
            wake.notify_one();
            match tokio::time::timeout(CHECK_EVERY, listener.try_recv()).await {
                Ok(received) => {
                    received?.ok_or_else(|| Error::Storage("the connection was lost".into()))?;
                }
                Err(_) => {
                    answered(async { Ok(listener.execute("select 1").await.map(drop)?) }).await?
                }
            }
        }
    }
}
