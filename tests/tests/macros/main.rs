//! The attributes at run time, on the memory engine, and the synchronous bus. The tests of compile
//! errors and of linking are in the package `tests/minimal`.

mod arguments;
mod bus;
mod constants;
mod events;
mod flow;
mod hygiene;
mod methods;
mod own_parameters;
mod parameters;
mod setup;

use eventbus::{Broker, Memory};
use eventbus_tests::support::Recorder;

/// What the handlers of one test have noted.
#[derive(Clone, Default)]
struct Notes(Recorder<String>);

impl Notes {
    fn add(&self, note: impl ToString) {
        self.0.record(note.to_string());
    }

    fn take(&self) -> Vec<String> {
        self.0.take()
    }

    fn take_sorted(&self) -> Vec<String> {
        let mut notes = self.take();
        notes.sort();
        notes
    }
}

/// A broker that runs only these functions of this crate.
async fn run(functions: &[&str]) -> (Broker, Notes) {
    let notes = Notes::default();
    let ids = functions.iter().map(|function| format!("macros.{function}"));
    (eventbus::builder().only(ids).state(notes.clone()).run(Memory).await.unwrap(), notes)
}
