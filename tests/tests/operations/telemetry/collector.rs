//! What OpenTelemetry's OTLP exporter would send to a collector, and the log beside it.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use eventbus_tests::support::Recorder;
use opentelemetry::trace::TracerProvider as _;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig as _, WithHttpConfig as _};
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::Value;
use tracing::span::{Attributes, Id};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

thread_local! {
    static OF_THIS_THREAD: RefCell<Option<Collector>> = const { RefCell::new(None) };
    static OF_ENDING_SPAN: RefCell<Option<Collector>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug, Default)]
pub struct Collector {
    pub spans: Recorder<Span>,
    pub log: Recorder<String>,
}

impl Collector {
    /// Collects from this thread, which under a plain `#[tokio::test]` is the whole test.
    pub fn install() -> Self {
        // One global subscriber, because `tracing` caches for all threads what is wanted.
        static SUBSCRIBER: Once = Once::new();
        SUBSCRIBER.call_once(|| {
            let exporter = SpanExporter::builder().with_http().with_protocol(Protocol::HttpJson);
            let exporter = exporter.with_http_client(Wire).build().unwrap();
            let provider = SdkTracerProvider::builder().with_simple_exporter(exporter).build();
            let traces = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
            let log = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Wire);
            let wanted = dynamic_filter_fn(|metadata, _| {
                let is_under = |prefix| metadata.target().starts_with(prefix);
                ["eventbus", "operations", "sqlx::query"].into_iter().any(is_under)
                    && Self::current().is_some()
            });
            let layers = Owners.and_then(traces).and_then(log);
            tracing_subscriber::registry().with(layers.with_filter(wanted)).init();
        });
        let collector = Self::default();
        OF_THIS_THREAD.set(Some(collector.clone()));
        collector
    }

    fn current() -> Option<Self> {
        OF_THIS_THREAD.try_with(|collector| collector.borrow().clone()).ok().flatten()
    }

    /// The spans of this name that have ended, in that order.
    pub fn named(&self, name: &str) -> Vec<Span> {
        self.spans.all().into_iter().filter(|span| span.0["name"] == name).collect()
    }

    pub fn only(&self, name: &str) -> Span {
        let [span] = &self.named(name)[..] else { panic!("not one {name}: {:#?}", self.spans) };
        span.clone()
    }
}

/// Ties each span to the collector of the thread that opened it. It may end on another: SQLite's
/// worker thread keeps the span of a statement until after it has answered.
struct Owners;

impl Layer<Registry> for Owners {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        context.span(id).unwrap().extensions_mut().insert(Collector::current().unwrap());
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        OF_ENDING_SPAN.set(context.span(&id).unwrap().extensions().get().cloned());
    }
}

/// A span in OTLP's JSON.
#[derive(Clone, Debug)]
pub struct Span(pub Value);

impl Span {
    pub fn attribute(&self, key: &str) -> Option<&str> {
        let found = self.0["attributes"].as_array()?.iter().find(|it| it["key"] == key)?;
        found["value"].as_object()?.values().next()?.as_str()
    }

    pub fn is_child_of(&self, parent: &Self) -> bool {
        self.0["traceId"] == parent.0["traceId"] && self.0["parentSpanId"] == parent.0["spanId"]
    }

    /// The description, if its status is "error".
    pub fn error(&self) -> Option<&str> {
        const ERROR: u8 = 2;
        self.0["status"]["message"].as_str().filter(|_| self.0["status"]["code"] == ERROR)
    }
}

/// Takes the place of the network and of the terminal.
#[derive(Debug)]
struct Wire;

#[async_trait::async_trait]
impl HttpClient for Wire {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let body: Value = serde_json::from_slice(request.body())?;
        let spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
        if let Some(collector) = OF_ENDING_SPAN.take() {
            spans.iter().for_each(|span| collector.spans.record(Span(span.clone())));
        }
        Ok(Response::new(Bytes::new()))
    }
}

impl io::Write for Wire {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(collector) = Collector::current() {
            collector.log.record(String::from_utf8_lossy(line).into_owned());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_span_that_ends_on_another_thread_is_collected() {
    let collector = Collector::install();
    let span = tracing::info_span!("handed over");
    std::thread::spawn(move || drop(span)).join().unwrap();
    assert_eq!(collector.named("handed over").len(), 1);
}
