//! Handlers as methods.

use std::sync::Arc;

use eventbus::{Memory, Metadata, State, consumer, consumers, event};
use eventbus_tests::support::assert_mentions;
use serde::{Deserialize, Serialize};

use crate::Notes;

#[event(name = "cart.closed.v1")]
#[derive(Serialize, Deserialize)]
struct Closed(u32);

struct Till {
    notes: Notes,
}

#[consumers]
impl Till {
    const TRIES: u32 = 2;

    fn is_large(closed: &Closed) -> bool {
        closed.0 > 10
    }

    #[consumer(filter = Self::is_large, attempts = Self::TRIES, retry_delay = "1ms")]
    async fn charge(&self, closed: &Closed, about: &Metadata) -> Result<(), &'static str> {
        self.notes.add(format!("charge {} #{}", closed.0, about.attempt()));
        Err("declined")
    }

    #[eventbus::consumer(id = "macros.tally", batch = 5)]
    async fn tally(closed: &[Closed], till: State<Self>) {
        till.notes.add(format!("tally {}", closed.len()));
    }

    #[cfg(any())]
    #[consumer]
    async fn left_out(&self, _: &NoSuchType) {}
}

const BOTH: [&str; 2] = ["macros.Till.charge", "macros.tally"];

#[tokio::test]
async fn self_is_the_state_of_its_type_or_an_arc_of_it() {
    for in_an_arc in [false, true] {
        let notes = Notes::default();
        let (till, builder) = (Till { notes: notes.clone() }, eventbus::builder().only(BOTH));
        let builder = if in_an_arc { builder.state(Arc::new(till)) } else { builder.state(till) };
        let broker = builder.run(Memory).await.unwrap();
        broker.publish_all([Closed(5), Closed(50)]).await.unwrap();
        broker.settled().await.unwrap();
        assert_eq!(notes.take_sorted(), ["charge 50 #1", "charge 50 #2", "tally 2"]);
    }
}

#[tokio::test]
async fn a_missing_self_is_a_mistake_in_the_set_up() {
    let mistake = eventbus::builder().only([BOTH[0]]).run(Memory).await.unwrap_err();
    assert_mentions(mistake, &["macros.Till.charge", "Till>`", "`.state(…)`"]);
}

#[tokio::test]
async fn a_method_stays_callable_with_metadata_that_a_test_makes() {
    let (till, closed) = (Till { notes: Notes::default() }, Closed(7));
    till.charge(&closed, &Metadata::of(&closed).with_attempt(4)).await.unwrap_err();
    assert_eq!(till.notes.take(), ["charge 7 #4"]);
}
