//! The synchronous bus.

use std::error::Error;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, rc, thread};

use eventbus::{Bus, BusError};
use eventbus_tests::support::Recorder;

struct Ping(u32);
struct Pong;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Clone, Default)]
struct Calls(Recorder<&'static str>);

impl Calls {
    fn noting<T>(&self, name: &'static str) -> impl Fn(&T) -> Outcome + use<T> {
        let calls = self.0.clone();
        move |_| {
            calls.record(name);
            Ok(())
        }
    }

    fn take(&self) -> Vec<&'static str> {
        self.0.take()
    }
}

#[test]
fn matching_listeners_are_called_and_listed_in_the_order_of_subscription() {
    let (bus, calls) = (Bus::new(), Calls::default());
    bus.subscribe_to::<Ping>("z", calls.noting("z")).unwrap();
    bus.subscribe_to::<Pong>("pong", calls.noting("pong")).unwrap();
    let note = calls.noting("large");
    let is_large = |event: &dyn std::any::Any| matches!(event.downcast_ref(), Some(Ping(10..)));
    bus.subscribe("large", is_large, move |_| note(&())).unwrap();
    bus.subscribe_to::<Ping>("a", calls.noting("a")).unwrap();

    assert_eq!(bus.listeners_for(&Ping(10)), ["z", "large", "a"]);
    assert_eq!(bus.listeners_for(&Ping(9)), ["z", "a"]);
    assert!(calls.take().is_empty());

    bus.publish(&Ping(10)).unwrap();
    bus.publish(&"nobody takes this").unwrap();
    bus.publish(&Pong).unwrap();
    assert_eq!(calls.take(), ["z", "large", "a", "pong"]);
}

#[test]
fn an_event_need_not_be_send_and_is_passed_by_reference() {
    type Counter = rc::Rc<std::cell::Cell<u32>>;
    let (bus, counter) = (Bus::new(), Counter::default());
    bus.subscribe_to::<Counter>("count", |counter| {
        counter.set(7);
        Ok(())
    })
    .unwrap();
    bus.publish(&counter).unwrap();
    assert_eq!(counter.get(), 7);
}

#[test]
fn publishing_carries_on_past_errors_and_panics_and_returns_them_all() {
    let (bus, calls) = (Bus::new(), Calls::default());
    bus.subscribe_to::<Ping>("fails", |_| Err(io::Error::other("disk full").into())).unwrap();
    bus.subscribe_to::<Ping>("panics", |ping| panic!("ping {}", ping.0)).unwrap();
    bus.subscribe("undecided", |_| panic!("no idea"), |_| Ok(())).unwrap();
    bus.subscribe_to::<Ping>("last", calls.noting("last")).unwrap();

    for _ in 0..2 {
        let errors = bus.publish(&Ping(7)).unwrap_err();
        assert!(matches!(
            errors[..],
            [
                BusError::ListenerFailed { .. },
                BusError::ListenerPanicked { .. },
                BusError::ListenerPanicked { .. }
            ]
        ));
        assert!(errors[0].source().unwrap().is::<io::Error>());
        assert_eq!(
            errors.to_string(),
            "the listener \"fails\" failed: disk full\n\
             the listener \"panics\" panicked: ping 7\n\
             the listener \"undecided\" panicked: no idea"
        );
        assert_eq!(calls.take(), ["last"]);
    }
    assert_eq!(bus.listeners_for(&Ping(7)), ["fails", "panics", "last"]);
}

#[test]
fn a_duplicate_id_is_refused_and_the_first_listener_stays() {
    let (bus, calls) = (Bus::new(), Calls::default());
    bus.subscribe_to::<Ping>("same", calls.noting("first")).unwrap();
    let error = bus.subscribe_to::<Pong>("same", calls.noting("second")).unwrap_err();
    assert!(matches!(error, BusError::DuplicateListener(id) if id == "same"));

    bus.publish(&Ping(1)).unwrap();
    bus.publish(&Pong).unwrap();
    assert_eq!(calls.take(), ["first"]);
}

#[test]
fn deliver_addresses_one_listener_and_tells_its_failures_apart() {
    let (bus, calls) = (Bus::new(), Calls::default());
    bus.subscribe_to::<Ping>("one", calls.noting("one")).unwrap();
    bus.subscribe_to::<Ping>("two", calls.noting("two")).unwrap();
    bus.subscribe_to::<Ping>("fails", |_| Err("no".into())).unwrap();
    bus.subscribe_to::<Ping>("panics", |_| std::panic::panic_any(42)).unwrap();

    bus.deliver("two", &Ping(1)).unwrap();
    assert!(matches!(bus.deliver("three", &Ping(1)), Err(BusError::UnknownListener(_))));
    assert!(matches!(bus.deliver("one", &Pong), Err(BusError::UnmatchedEvent(_))));
    assert!(matches!(bus.deliver("fails", &Ping(1)), Err(BusError::ListenerFailed { .. })));
    assert!(matches!(bus.deliver("panics", &Ping(1)), Err(BusError::ListenerPanicked { .. })));
    assert_eq!(calls.take(), ["two"]);
}

#[test]
fn a_handler_can_subscribe_and_publish() {
    let (bus, calls) = (Bus::new(), Calls::default());
    let (inner_bus, inner_calls) = (bus.clone(), calls.clone());
    bus.subscribe_to::<Ping>("outer", move |_| {
        inner_bus.subscribe_to::<Ping>("too late for this ping", inner_calls.noting("late"))?;
        inner_bus.subscribe_to::<Pong>("pong", inner_calls.noting("pong"))?;
        Ok(inner_bus.publish(&Pong)?)
    })
    .unwrap();
    bus.subscribe_to::<Ping>("after", calls.noting("after")).unwrap();

    bus.publish(&Ping(1)).unwrap();
    assert_eq!(calls.take(), ["pong", "after"]);
}

#[test]
fn a_predicate_can_subscribe() {
    let bus = Bus::new();
    let inner = bus.clone();
    let subscribes =
        move |_: &dyn std::any::Any| inner.subscribe_to::<Ping>("new", |_| Ok(())).is_ok();
    bus.subscribe("once", subscribes, |_| Ok(())).unwrap();

    assert_eq!(bus.listeners_for(&Ping(1)), ["once"]);
    assert_eq!(bus.listeners_for(&Ping(1)), ["new"]);
}

#[test]
fn threads_run_one_handler_at_the_same_time_and_only_one_of_them_gets_an_id() {
    const THREADS: usize = 8;
    let (bus, winners) = (Bus::new(), AtomicUsize::new(0));
    let all_inside = Barrier::new(THREADS);
    bus.subscribe_to::<Ping>("meets the others", move |_| {
        all_inside.wait();
        Ok(())
    })
    .unwrap();

    thread::scope(|scope| {
        for thread in 0..THREADS {
            let (bus, winners) = (&bus, &winners);
            scope.spawn(move || {
                bus.publish(&Ping(1)).unwrap();
                let won = bus.subscribe_to::<Pong>("contested", |_| Ok(())).is_ok();
                winners.fetch_add(won.into(), Relaxed);
                bus.subscribe_to::<Pong>(format!("own {thread}"), |_| Ok(())).unwrap();
            });
        }
    });
    assert_eq!(winners.into_inner(), 1);
    assert_eq!(bus.listeners_for(&Pong).len(), THREADS + 1);
}
