//! W3C trace context, between spans and envelopes.
//!
//! The format is part of the envelope, so the application's global propagator has no say in it.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::TraceContextExt as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt as _;

use crate::consumer::metadata::Metadata;
use crate::event::envelope::TraceContext;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";

/// Puts the publishing span's context in `trace`, which may hold that of the causing event.
pub(super) fn inject_context(span: &Span, trace: &mut Option<Arc<TraceContext>>) {
    let own = if span.is_disabled() {
        Context::map_current(inject)
    } else {
        // A task that a handler spawned has the handler's `Broker`, but not its span.
        if let Some(inherited) = trace.as_deref().filter(|_| Span::current().is_none()) {
            let _not_traced = span.set_parent(extract(inherited));
        }
        inject(&span.context())
    };
    if let Some(own) = own {
        *trace = Some(Arc::new(own));
    }
}

/// A span has one parent, so that of a batch is linked to its events' spans instead.
pub(super) fn extract_context(span: &Span, deliveries: &[Metadata]) {
    let mut traces: Vec<_> =
        deliveries.iter().filter_map(|it| it.lineage.trace.as_deref()).collect();
    traces.dedup();
    for context in traces.into_iter().map(extract) {
        if deliveries.len() == 1 {
            let _not_traced = span.set_parent(context);
        } else {
            span.add_link(context.span().span_context().clone());
        }
    }
}

fn inject(context: &Context) -> Option<TraceContext> {
    if !context.has_active_span() {
        return None;
    }
    let mut headers = HashMap::<String, String>::new();
    TraceContextPropagator::new().inject_context(context, &mut headers);
    let state = headers.remove(STATE).filter(|state| !state.is_empty());
    Some(TraceContext { parent: headers.remove(PARENT)?.into(), state: state.map(Into::into) })
}

/// Malformed text gives an empty context, and so a new trace.
fn extract(TraceContext { parent, state }: &TraceContext) -> Context {
    let headers = [(PARENT, Some(&**parent)), (STATE, state.as_deref())].into_iter();
    let headers: HashMap<_, _> =
        headers.filter_map(|(name, text)| Some((name.to_owned(), text?.to_owned()))).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}
