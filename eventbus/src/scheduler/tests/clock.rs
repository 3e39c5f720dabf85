//! Virtual time, and the only way in which the simulation's tasks wait.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

pub struct Clock {
    now: Cell<Instant>,
    /// The earliest deadline that a task has named since the last tick.
    alarm: Cell<Option<Instant>>,
    /// Some task has got further since the last tick.
    stirred: Cell<bool>,
}

impl Clock {
    pub fn new() -> Self {
        Self { now: Cell::new(Instant::now()), alarm: Cell::default(), stirred: Cell::default() }
    }

    pub fn now(&self) -> Instant {
        self.now.get()
    }

    /// Waits for the deadline or the condition. It always lets the other tasks go first.
    pub async fn wait(&self, deadline: Option<Instant>, mut condition: impl FnMut() -> bool) {
        let mut yielded = false;
        poll_fn(|_| {
            if !std::mem::replace(&mut yielded, true) {
                self.stirred.set(true);
            } else if deadline.is_some_and(|at| at <= self.now()) || condition() {
                self.stirred.set(true);
                return Poll::Ready(());
            }
            self.alarm.set(self.alarm.get().into_iter().chain(deadline).min());
            Poll::Pending
        })
        .await;
    }

    pub async fn sleep(&self, span: Duration) {
        self.wait(Some(self.now() + span), || false).await;
    }

    /// To be called after each task has been polled once. False means that all wait for ever.
    pub fn tick(&self) -> bool {
        let alarm = self.alarm.take();
        self.stirred.take() || alarm.map(|at| self.now.set(at)).is_some()
    }
}
