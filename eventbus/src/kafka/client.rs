//! What all of a node's Kafka clients share: their settings, their log, and whether the brokers
//! answer.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::oauth;
use super::settings::{Settings, without_values};
use crate::error::{Error, Result};
use crate::health::{Component, HealthRegistry};

pub(super) struct ClientFactory {
    pub settings: Settings,
    /// How long one request may take.
    pub timeout: Duration,
    /// What librdkafka last said of a failed connection. Requests themselves only time out.
    cause: Mutex<Option<String>>,
    health: Arc<HealthRegistry>,
}

impl ClientFactory {
    pub fn new(settings: Settings, timeout: Duration, health: Arc<HealthRegistry>) -> Arc<Self> {
        Arc::new(Self { settings, timeout, cause: Mutex::default(), health })
    }

    /// An error that names the brokers.
    pub fn failure(&self, what: impl Display) -> Error {
        Error::Storage(self.explain(what).into())
    }

    pub fn explain(&self, what: impl Display) -> String {
        let cause = self.cause.lock().as_ref().map(|it| format!("; last connection error: {it}"));
        format!("Kafka at {}: {what}{}", self.settings.brokers, cause.unwrap_or_default())
    }

    pub fn answered(&self) {
        if self.cause.lock().take().is_some() {
            tracing::info!(brokers = self.settings.brokers, "Kafka answers again");
        }
    }

    /// An error that lies with one topic or group, so that work on the others can go on.
    pub fn refusal(&self, what: impl Display) -> Error {
        Error::Storage(Box::new(Refusal(format!("Kafka at {}: {what}", self.settings.brokers))))
    }

    /// An activity that events wait for.
    pub fn activity(&self, name: String) -> Activity {
        Activity { health: self.health.clone(), component: Component::Source, name }
    }

    /// One that none of this node's events waits for.
    pub fn upkeep(&self, name: String) -> Activity {
        Activity { health: self.health.clone(), component: Component::SourceUpkeep, name }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Storage(cause) if cause.is::<Refusal>())
}

/// The words for a code. For a denial, they name the ACL that `operation` takes.
pub(super) fn describe(code: RDKafkaErrorCode, operation: &str) -> String {
    match code {
        RDKafkaErrorCode::TopicAuthorizationFailed => {
            format!("access is denied; grant an ACL for {operation} on the topic")
        }
        RDKafkaErrorCode::GroupAuthorizationFailed => {
            "access is denied; grant an ACL for Read on the group, or choose another with \
             `Kafka::group_prefix`"
                .to_owned()
        }
        other => other.to_string(),
    }
}

/// Some work whose problem shows in `health` and `status`, until it succeeds or is dropped.
pub(super) struct Activity {
    health: Arc<HealthRegistry>,
    component: Component,
    name: String,
}

impl Activity {
    pub fn fails(&self, cause: &dyn Display) {
        self.health.report(self.component, &self.name, cause);
    }

    pub fn works(&self) {
        self.health.clear(self.component, &self.name);
    }

    pub fn report<T>(&self, outcome: &Result<T>) {
        outcome.as_ref().map_or_else(|error| self.fails(error.cause()), |_| self.works());
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.works();
    }
}

/// A problem that one round of some work has met.
pub(super) struct Problem {
    pub activity: String,
    pub cause: String,
    /// This node's events wait for it.
    pub failing: bool,
}

/// The problems of the last round.
#[derive(Default)]
pub(super) struct Problems(BTreeMap<(String, bool), Activity>);

impl Problems {
    pub fn replace(&mut self, clients: &ClientFactory, found: &[Problem]) {
        self.0
            .retain(|key, _| found.iter().any(|it| (&it.activity, it.failing) == (&key.0, key.1)));
        for Problem { activity, cause, failing } in found {
            let open = if *failing { ClientFactory::activity } else { ClientFactory::upkeep };
            let entry = self.0.entry((activity.clone(), *failing));
            entry.or_insert_with(|| open(clients, activity.clone())).fails(cause);
        }
    }
}

#[derive(Clone)]
pub(super) struct Context(pub Arc<ClientFactory>);

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(
        &self,
        _: Option<&str>,
    ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        oauth::fetch(self.0.settings.token.as_ref()).map_err(|error| {
            self.0.cause.lock().replace(format!("no OAuth token: {error}"));
            error as _
        })
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Failed connections come to `error` too, and each client is given the others' settings.
        let is_noise = ["FAIL", "CONFWARN"].contains(&facility);
        if is_noise || level as i32 > RDKafkaLogLevel::Warning as i32 {
            tracing::debug!(target: "librdkafka", facility, "{message}");
        } else {
            tracing::warn!(target: "librdkafka", facility, "{message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{Authentication, BrokerTransportFailure, Resolve, SSL};
        tracing::debug!(target: "librdkafka", %error, "{reason}");
        if let Some(Authentication | BrokerTransportFailure | Resolve | SSL) =
            error.rdkafka_error_code()
            && self.0.cause.lock().replace(reason.to_owned()).is_none()
        {
            tracing::warn!(brokers = self.0.settings.brokers, reason, "cannot connect to Kafka");
        }
    }
}

impl ConsumerContext for Context {}

pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    // Left to librdkafka, OpenSSL would free its state at exit, under threads that are still
    // closing clients, and crash the process. Started this way, it frees nothing.
    openssl_sys::init();
    config.create_with_context(context).map_err(|error| {
        Error::setup(format!("librdkafka refuses its settings: {}", without_values(&error)))
    })
}

/// Runs a call that blocks. The thread is not tokio's, whose shutdown would wait for it.
pub(super) async fn off_thread<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    spawn(move || drop(answer.send(call())))?;
    answered.await.map_err(|error| Error::Storage(error.into()))
}

/// What the thread logs goes to the caller's subscriber.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let work = move || tracing::dispatcher::with_default(&subscriber, work);
    let spawned = std::thread::Builder::new().name("eventbus-kafka".to_owned()).spawn(work);
    spawned.map(|it| it.thread().clone()).map_err(|error| Error::Storage(error.into()))
}

/// Holds a client, and drops it on a thread of its own: closing one blocks, for seconds if Kafka
/// is down.
pub(super) struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the client")
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        // If no thread can be had, the client is dropped here after all.
        let _ = spawn(move || drop(client));
    }
}
