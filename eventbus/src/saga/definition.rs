//! A saga's steps, as `#[saga]` lists them, and the consumer that they make.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::{Saga, transition};
use crate::broker::registration::Registration;
use crate::consumer::config::{Config, Isolation, OnExhausted};
use crate::consumer::definition::Definition;
use crate::consumer::failure::Failure;
use crate::consumer::saga::{
    START_WITHIN, SagaOutline, Target, early_name, timer_name, unwrap_early,
};
use crate::error::DecodeError;
use crate::event::envelope::Text;
use crate::event::message::{Selection, variant_for};
use crate::event::record::Record;
use crate::event::{AnyValue, Event, Probe};
use crate::time::LONGEST_WAIT;

type FindKey = dyn Fn(&Record) -> Result<Text, DecodeError> + Send + Sync;
pub(super) type StartStep =
    dyn Fn(&Record, &mut Saga) -> Result<Box<AnyValue>, Failure> + Send + Sync;
pub(super) type Step =
    dyn Fn(&mut AnyValue, &Record, &mut Saga) -> Result<(), Failure> + Send + Sync;

/// The steps that take one type of event.
pub(super) struct EventSteps {
    key_field: &'static str,
    key: Box<FindKey>,
    pub start: Option<Box<StartStep>>,
    pub on: Option<Box<Step>>,
    pub late: Option<Box<Step>>,
}

pub(super) struct Timer {
    pub name: &'static str,
    pub event_name: String,
    pub step: Box<Step>,
}

pub(super) struct Steps {
    pub id: &'static str,
    pub state: &'static Probe,
    pub start_within: Duration,
    /// The types of `events`, in their order.
    probes: Vec<&'static Probe>,
    events: Vec<EventSteps>,
    pub timers: Vec<Timer>,
}

impl Steps {
    pub fn of_event(&self, record: &Record) -> Result<&EventSteps, DecodeError> {
        let unknown = || DecodeError::new(record.envelope.name(), "no step of the saga takes it");
        Ok(&self.events[variant_for(&self.probes, record).ok_or_else(unknown)?])
    }

    pub fn declared_timers(&self) -> impl Iterator<Item = &'static str> {
        self.timers.iter().map(|it| it.name).filter(|it| *it != START_WITHIN)
    }

    pub fn timer_fired_by(&self, record: &Record) -> Option<&Timer> {
        self.timers.iter().find(|it| it.event_name == record.envelope.name())
    }

    pub fn locate(&self, record: &Record) -> Result<Target, DecodeError> {
        if let Some(timer) = self.timer_fired_by(record) {
            let key = record.envelope.key().unwrap_or_default().into();
            return Ok(Target { key, reads_early_events: timer.name == START_WITHIN });
        }
        let early = unwrap_early(record);
        let record = early.as_ref().unwrap_or(record);
        let steps = self.of_event(record)?;
        Ok(Target { key: (steps.key)(record)?, reads_early_events: steps.start.is_some() })
    }
}

/// The field that names a step's instance, and how to read it. Without a name, it is the event's own key.
pub type KeyOf<E> = (Option<&'static str>, fn(&E) -> Text);

/// Collects the steps of the saga whose state is an `S`.
pub struct SagaBuilder<S> {
    steps: Steps,
    mistake: Option<String>,
    state: PhantomData<S>,
}

#[doc(hidden)]
impl<S: Send + Sync + 'static> SagaBuilder<S> {
    pub fn new(id: &'static str, state: &'static Probe, start_within: Option<Duration>) -> Self {
        let start_within = start_within.unwrap_or(Duration::from_secs(60 * 60)).min(LONGEST_WAIT);
        let (probes, events, timers) = Default::default();
        Self {
            steps: Steps { id, state, start_within, probes, events, timers },
            mistake: None,
            state: PhantomData,
        }
        .timer(START_WITHIN, |_, _| Ok(()))
    }

    pub fn start<E: Event>(
        self,
        key: KeyOf<E>,
        step: fn(&E, &mut Saga) -> Result<S, Failure>,
    ) -> Self {
        self.add(key, "start", |it| {
            let step = move |record: &Record, saga: &mut Saga| {
                Ok(Box::new(step(&*decode(record)?, saga)?) as Box<AnyValue>)
            };
            it.start.replace(Box::new(step)).is_none()
        })
    }

    pub fn on<E: Event>(
        self,
        key: KeyOf<E>,
        step: fn(&mut S, &E, &mut Saga) -> Result<(), Failure>,
    ) -> Self {
        self.add(key, "on", |it| it.on.replace(untyped(step)).is_none())
    }

    pub fn late<E: Event>(
        self,
        key: KeyOf<E>,
        step: fn(&mut S, &E, &mut Saga) -> Result<(), Failure>,
    ) -> Self {
        self.add(key, "late", |it| it.late.replace(untyped(step)).is_none())
    }

    pub fn timer(
        mut self,
        name: &'static str,
        step: fn(&mut S, &mut Saga) -> Result<(), Failure>,
    ) -> Self {
        let step = Box::new(move |state: &mut AnyValue, _: &Record, saga: &mut Saga| {
            step(typed(state)?, saga)
        });
        self.steps.timers.push(Timer { name, event_name: timer_name(self.steps.id, name), step });
        self
    }

    /// `set` says whether the step is the first of its kind for this type.
    fn add<E: Event>(
        mut self,
        (field, key): KeyOf<E>,
        kind: &str,
        set: impl FnOnce(&mut EventSteps) -> bool,
    ) -> Self {
        let (Steps { probes, events, .. }, probe) = (&mut self.steps, E::probe());
        let key_field = field.or(probe.key_field).unwrap_or_default();
        let at = probes.iter().position(|it| it.name == probe.name).unwrap_or_else(|| {
            let key = Box::new(move |record: &Record| Ok(key(&*record.shared()?)));
            probes.push(probe);
            events.push(EventSteps { key_field, key, start: None, on: None, late: None });
            events.len() - 1
        });
        let (name, first_field) = (probe.type_name, events[at].key_field);
        if !set(&mut events[at]) {
            self.mistake = Some(format!("two `#[{kind}]` steps take `{name}`; make them one"));
        } else if first_field != key_field {
            self.mistake = Some(format!(
                "its steps give `{name}` the keys `{first_field}` and `{key_field}`; use one"
            ));
        }
        self
    }

    pub fn finish(self, config: Config) -> Registration {
        let steps = Arc::new(self.steps);
        let own = steps.timers.iter().map(|it| it.event_name.clone()).chain([early_name(steps.id)]);
        let (own, taken) = (Vec::from_iter(own), Selection::of(&steps.probes));
        let starts = steps.probes.iter().zip(&steps.events).filter(|(_, it)| it.start.is_some());
        let locating = steps.clone();
        let outline = SagaOutline {
            state: steps.state,
            starts: starts.map(|(probe, _)| probe.name).collect(),
            timers: steps.declared_timers().collect(),
            key_fields: Vec::from_iter(steps.probes.iter().zip(&steps.events).map(
                |(probe, it)| {
                    (probe.name, Some(it.key_field).filter(|it| probe.key_field != Some(it)))
                },
            )),
            has_late_steps: steps.events.iter().any(|it| it.late.is_some()),
            takes: taken.entries().chain(own.iter().map(String::as_str)).collect(),
            locate: Box::new(move |record| locating.locate(record)),
        };
        let definition = Definition {
            id: steps.id.to_owned(),
            // Each statement after the lock on an instance has to see what its last holder wrote.
            config: config.on_exhausted(OnExhausted::Hold).isolation(Isolation::ReadCommitted),
            probes: steps.probes.clone(),
            requirements: Vec::new(),
            saga: Some(outline),
            handler: Box::new(move |attempt| Box::pin(transition::run(steps.clone(), attempt))),
        };
        Registration::of_saga(definition, self.mistake)
    }
}

fn decode<E: Event>(record: &Record) -> Result<Arc<E>, Failure> {
    record.shared().map_err(Failure::permanent)
}

fn typed<S: 'static>(state: &mut AnyValue) -> Result<&mut S, Failure> {
    state.downcast_mut().ok_or_else(|| "the state is of another type".into())
}

fn untyped<S: 'static, E: Event>(
    step: fn(&mut S, &E, &mut Saga) -> Result<(), Failure>,
) -> Box<Step> {
    Box::new(move |state, record, saga| step(typed(state)?, &*decode(record)?, saga))
}

/// What a `#[start]` step may return. `Kind` only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "a `#[start]` step cannot return `{Self}`",
    label = "not the saga's state",
    note = "return `Self` or `Result<Self, E>`, where `E` is an error or `eventbus::Failure`"
)]
pub trait Started<S, Kind> {
    #[doc(hidden)]
    fn into_state(self) -> Result<S, Failure>;
}

#[diagnostic::do_not_recommend]
impl<S> Started<S, ()> for S {
    fn into_state(self) -> Result<S, Failure> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S, E: Into<Failure>> Started<S, Failure> for Result<S, E> {
    fn into_state(self) -> Result<S, Failure> {
        self.map_err(Into::into)
    }
}

#[diagnostic::do_not_recommend]
impl<S> Started<S, Self> for Result<S, Box<dyn std::error::Error>> {
    fn into_state(self) -> Result<S, Failure> {
        self.map_err(|error| Failure::of(&*error))
    }
}
