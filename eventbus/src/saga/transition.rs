//! What one event does to its instance. Nothing here touches the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::definition::{Step, Steps};
use super::{Published, Saga};
use crate::broker::Broker;
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::parameters::FromAttempt as _;
use crate::consumer::saga::{START_WITHIN, is_overdue, unwrap_early, waits_until, wrap_early};
use crate::event::AnyValue;
use crate::event::envelope::{Envelope, EventId, Lineage};
use crate::event::record::{Payload, Publication, Record};
use crate::runtime::settings::Settings;
use crate::runtime::transactional::OpenStep;
use crate::store::sagas::{
    Changes, Found, SagaEffect, SagaInstance, SagaPhase, SagaStep, SagaTimer,
};
use crate::text::span;
use crate::time::{self, LONGEST_WAIT};

/// Further early events are not listed in the instance, and so reach it only once they are overdue.
const MOST_EARLY: usize = 1000;
/// How much longer than its wait an early event is kept for a saga that is paused, held or down.
const LONGEST_LAG: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A saga's handler.
pub(super) async fn run(steps: Arc<Steps>, mut attempt: Attempt<'_>) -> Result<(), Failure> {
    let broker = Broker::from_attempt(&mut attempt)?;
    let open = attempt.connection.take().and_then(|it| it.downcast_mut::<OpenStep>());
    let (open, record) = (open.ok_or("the step has no transaction")?, &attempt.events[0].record);
    // One that a source's repair has copied into a row is still wrapped.
    let early = unwrap_early(record);
    let record = early.as_ref().unwrap_or(record);
    let Some(transition) = Transition::by(&steps, &broker.0.node.settings, record, open)? else {
        return Ok(());
    };
    let (mut changes, published) = transition.finish(&record.envelope)?;
    for (Published { event, publish }, cause, lineage) in published {
        let publish = publish(&broker, event).ok_or("the event is of another type")?;
        let publish = lineage
            .tenant
            .iter()
            .fold(publish.caused_by(&cause), |it, tenant| it.tenant(&**tenant));
        let publish =
            lineage.correlation_id.iter().fold(publish, |it, id| it.correlation_id(&**id));
        let keep = |publication| {
            changes.publish.push(publication);
            Box::pin(std::future::ready(Ok(None))) as _
        };
        publish.store_with(keep).await?;
    }
    open.changes = Some(changes);
    Ok(())
}

/// An event that a step has published, its cause, and what it inherits.
type Output = (Published, Envelope, Lineage);

struct Transition<'a> {
    steps: &'a Steps,
    settings: &'a Settings,
    now: SystemTime,
    instance: SagaInstance,
    /// Once a step has had it.
    state: Option<Box<AnyValue>>,
    /// `None` cancels the timer.
    timers: BTreeMap<String, Option<Duration>>,
    published: Vec<Output>,
    changes: Changes,
}

impl<'a> Transition<'a> {
    /// `None` if the event is that of a timer which has been moved or cancelled.
    fn by(
        steps: &'a Steps,
        settings: &'a Settings,
        record: &Record,
        OpenStep { key, found, .. }: &OpenStep,
    ) -> Result<Option<Self>, Failure> {
        let (envelope, now) = (&record.envelope, found.now);
        let begin = |instance| {
            let (state, timers, published, changes) = Default::default();
            Self { steps, settings, now, instance, state, timers, published, changes }
        };
        if let Some(timer) = steps.timer_fired_by(record) {
            let has_it = |it: &&SagaInstance| it.timers.iter().any(|set| set.event == envelope.id);
            let Some(mut this) = found.instances.iter().find(has_it).cloned().map(begin) else {
                return Ok(None);
            };
            this.instance.timers.retain(|it| it.name != timer.name);
            match timer.name {
                START_WITHIN => this.release_overdue(found)?,
                name => this.call(&*timer.step, record, name)?,
            }
            return Ok(Some(this));
        }
        let start = steps.of_event(record).map_err(Failure::permanent)?.start.is_some();
        // A start never goes to another tenant's instance, unless that only waits for it.
        let is_foreign = |it: &SagaInstance| {
            it.phase != SagaPhase::Waiting && it.tenant.as_deref() != envelope.tenant()
        };
        let old = match SagaInstance::choose(&found.instances, envelope.tenant()) {
            chosen if start => chosen.ok().flatten().filter(|it| !is_foreign(it)),
            chosen => chosen.map_err(Failure::permanent)?,
        };
        let mut this = match old {
            Some(old)
                if old.phase == SagaPhase::Open || old.phase != SagaPhase::Waiting && !start =>
            {
                let mut this = begin(old.clone());
                return this.deliver(record).map(|()| Some(this));
            }
            _ => begin(waiting(old, key, envelope, now)),
        };
        if start {
            this.instance.tenant = envelope.tenant().map(str::to_owned);
        }
        let has_moved = |old: &&SagaInstance| {
            old.phase == SagaPhase::Waiting && old.tenant != this.instance.tenant
        };
        this.changes.remove =
            old.filter(has_moved).map(|it| it.tenant.clone()).into_iter().collect();
        if start { this.start(record, found) } else { this.keep(record) }.map(|()| Some(this))
    }

    /// Has the early events whose wait is over delivered again, and sets the timer for the next.
    fn release_overdue(&mut self, found: &Found) -> Result<(), Failure> {
        for kept in take_early(&mut self.instance, found) {
            let left = waits_until(kept).and_then(|it| it.duration_since(self.now).ok());
            if let Some(left) = left.filter(|it| !it.is_zero()) {
                self.timers.entry(START_WITHIN.to_owned()).or_insert(Some(left));
                self.instance.early.push(kept.envelope.id.clone());
                continue;
            }
            self.release(kept)?;
        }
        if self.instance.early.is_empty() {
            self.instance.expires_at = Some(self.now);
        }
        Ok(())
    }

    fn release(&mut self, kept: &Record) -> Result<(), Failure> {
        let payload = Payload::json(kept.json().map_err(Failure::permanent)?.into_owned());
        let envelope = Envelope { id: fresh_id(), ..kept.envelope.clone() };
        self.changes.cancel.push(kept.envelope.id.clone());
        self.changes
            .publish
            .push(Publication::of(Record::unplaced(envelope, payload, self.now), None));
        Ok(())
    }

    /// To an instance that has started.
    fn deliver(&mut self, record: &Record) -> Result<(), Failure> {
        let (steps, name) =
            (self.steps.of_event(record).map_err(Failure::permanent)?, record.envelope.name());
        if let Some(step) =
            if self.instance.phase == SagaPhase::Open { &steps.on } else { &steps.late }
        {
            return self.call(&**step, record, name);
        }
        let (saga, id, phase) = (self.steps.id, record.envelope.id(), self.instance.phase);
        tracing::warn!(target: "eventbus", saga, event = name, ?id, %phase, "no step takes the event in this phase of its instance");
        self.instance.ignored += 1;
        self.note(record, name, SagaEffect::Ignored);
        Ok(())
    }

    /// Runs the start, and then the steps of the events that came before it.
    fn start(&mut self, record: &Record, found: &Found) -> Result<(), Failure> {
        let step = self.steps.of_event(record).map_err(Failure::permanent)?.start.as_ref();
        let instance = &mut self.instance;
        (instance.phase, instance.started_at, instance.expires_at) =
            (SagaPhase::Open, self.now, None);
        instance.correlation_id = record.envelope.correlation_id().to_owned();
        let (early, mut saga) = (take_early(instance, found), self.saga(record));
        self.timers.insert(START_WITHIN.to_owned(), None);
        self.state = Some(step.ok_or("the event is no start")?(record, &mut saga)?);
        self.absorb(saga, record, record.envelope.name(), SagaEffect::Started)?;
        for kept in early {
            let Some(event) = unwrap_early(kept).filter(|it| self.steps.locate(it).is_ok()) else {
                // It then waits for a release that can read it.
                self.release(kept)?;
                continue;
            };
            self.changes.cancel.push(kept.envelope.id.clone());
            self.deliver(&event).map_err(|mut failure| {
                let (name, id) = (event.envelope.name(), event.envelope.id());
                failure.message = format!(
                    "the step for the early event {name} {id} failed: {}; to start without it, cancel the delayed event {}",
                    failure.message, kept.envelope.id
                );
                failure
            })?;
        }
        Ok(())
    }

    fn keep(&mut self, record: &Record) -> Result<(), Failure> {
        let wait = self.steps.start_within;
        if is_overdue(&record.envelope) {
            let (key, wait) = (&self.instance.key, span(wait));
            return Err(Failure::permanent(format!(
                "no instance with the key {key:?} started within {wait} of this event; resubmit it once one has"
            )));
        }
        let (id, until) = (fresh_id(), time::clamped(self.now + wait));
        let kept = wrap_early(self.steps.id, record, id.clone(), self.now, until);
        let is_listed = self.instance.early.len() < MOST_EARLY;
        let delay = if is_listed { (wait + LONGEST_LAG).min(LONGEST_WAIT) } else { wait };
        self.changes.publish.push(Publication::of(kept.map_err(Failure::permanent)?, Some(delay)));
        self.instance.early.extend(Some(id).filter(|_| is_listed));
        if self.instance.timers.is_empty() {
            self.timers.insert(START_WITHIN.to_owned(), Some(wait));
        }
        self.instance.expires_at = Some(time::clamped(until + LONGEST_LAG));
        self.note(record, record.envelope.name(), SagaEffect::Kept);
        Ok(())
    }

    fn call(&mut self, step: &Step, record: &Record, cause: &str) -> Result<(), Failure> {
        let mut state = match self.state.take() {
            Some(state) => state,
            None => self.steps.state.decode(self.instance.json.as_deref().unwrap_or_default())?,
        };
        let mut saga = self.saga(record);
        step(&mut *state, record, &mut saga)?;
        self.state = Some(state);
        self.absorb(saga, record, cause, SagaEffect::Handled)
    }

    fn saga(&self, record: &Record) -> Saga {
        let tenant =
            self.instance.tenant.as_deref().or(record.envelope.tenant()).map(str::to_owned);
        Saga { tenant, now: self.now, ..Saga::new(&self.instance.key) }
    }

    /// Takes over what a step has asked for.
    fn absorb(
        &mut self,
        saga: Saga,
        record: &Record,
        cause: &str,
        mut effect: SagaEffect,
    ) -> Result<(), Failure> {
        let known = || self.steps.declared_timers();
        if let Some(name) = saga.timers.keys().find(|name| known().all(|it| it != *name)) {
            let known = Vec::from_iter(known());
            return Err(Failure::permanent(format!(
                "the saga has no `#[timer]` called {name:?}; it has {known:?}"
            )));
        }
        self.timers.extend(saga.timers);
        let lineage =
            Lineage { tenant: saga.tenant.map(Into::into), ..self.lineage(&record.envelope) };
        self.published.extend(
            saga.published.into_iter().map(|it| (it, record.envelope.clone(), lineage.clone())),
        );
        if saga.is_complete && self.instance.phase == SagaPhase::Open {
            self.changes.cancel.extend(self.instance.close(SagaPhase::Completed, self.now));
            effect = SagaEffect::Completed;
        }
        self.note(record, cause, effect);
        Ok(())
    }

    fn lineage(&self, cause: &Envelope) -> Lineage {
        Lineage {
            tenant: self.instance.tenant.as_deref().map(Into::into),
            correlation_id: Some(self.instance.correlation_id.as_str().into()),
            ..cause.child_context(&self.settings.inherited_headers)
        }
    }

    fn note(&mut self, record: &Record, cause: &str, effect: SagaEffect) {
        let (cause, event_id) = (cause.to_owned(), record.envelope.id.to_string());
        self.instance.note(SagaStep { at: self.now, cause, event_id, effect });
    }

    fn finish(mut self, cause: &Envelope) -> Result<(Changes, Vec<Output>), Failure> {
        if let Some(state) = &self.state {
            let (probe, limits) = (self.steps.state, &self.settings.node_config.limits);
            let json = probe
                .encode_checked(&**state)
                .map_err(|why| format!("the state cannot be stored: {why}"))?;
            limits.check_payload(probe.type_name, &json)?;
            self.instance.json = Some(json);
        }
        for (name, delay) in std::mem::take(&mut self.timers) {
            let replaced = self.instance.timers.extract_if(.., |it| it.name == name);
            self.changes.cancel.extend(replaced.map(|it| it.event));
            let is_live = matches!(self.instance.phase, SagaPhase::Waiting | SagaPhase::Open);
            if let Some(delay) = delay.filter(|_| is_live) {
                self.set_timer(name, delay, cause);
            }
        }
        Ok((Changes { put: Some(self.instance), ..self.changes }, self.published))
    }

    fn set_timer(&mut self, name: String, delay: Duration, cause: &Envelope) {
        let Some(timer) = self.steps.timers.iter().find(|it| it.name == name) else { return };
        let (mut lineage, due_at) = (self.lineage(cause), time::clamped(self.now + delay));
        // As any event that has to wait, it starts a new cascade.
        if !delay.is_zero() {
            lineage.depth = 0;
        }
        let (id, key) = (fresh_id(), Some(self.instance.key.as_str().into()));
        let envelope = Envelope {
            id: id.clone(),
            name: timer.event_name.as_str().into(),
            key,
            occurred_at: due_at,
            lineage,
        };
        let record = Record::unplaced(envelope, Payload::json("{}".to_owned()), self.now);
        self.changes.publish.push(Publication::of(record, Some(delay)));
        let at = self.instance.timers.partition_point(|it| it.name < name);
        self.instance.timers.insert(at, SagaTimer { name, due_at, event: id });
    }
}

/// The instance before its start. `old` is one that waits, or an earlier run that is over.
fn waiting(
    old: Option<&SagaInstance>,
    key: &str,
    event: &Envelope,
    now: SystemTime,
) -> SagaInstance {
    let tenant = event.tenant().map(str::to_owned);
    match old {
        Some(old) if old.phase == SagaPhase::Waiting || old.tenant == tenant => {
            SagaInstance { tenant: old.tenant.clone().or(tenant), ..old.clone() }
        }
        _ => SagaInstance {
            key: key.to_owned(),
            tenant,
            correlation_id: event.correlation_id().to_owned(),
            phase: SagaPhase::Waiting,
            json: None,
            timers: Vec::new(),
            history: Vec::new(),
            ignored: 0,
            started_at: now,
            updated_at: now,
            early: Vec::new(),
            expires_at: None,
        },
    }
}

/// Empties its list of early events, and returns those that are still kept, oldest first.
fn take_early<'f>(instance: &mut SagaInstance, found: &'f Found) -> Vec<&'f Record> {
    let kept = HashMap::from_iter(found.early.iter().map(|it| (&it.envelope.id, &**it)));
    instance.early.drain(..).filter_map(|id| kept.get(&id).copied()).collect()
}

fn fresh_id() -> EventId {
    EventId::sequence(time::now()).next().unwrap_or_else(|| "".into())
}
