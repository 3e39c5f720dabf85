//! Parameters that users define, and states that are trait objects.

use std::sync::Arc;

use eventbus::{
    Attempt, Builder, Extension, Failure, FromAttempt, Layer, Memory, Next, Requirement, State,
    consumer, event,
};
use eventbus_tests::support::assert_mentions;
use serde::{Deserialize, Serialize};

use crate::Notes;

#[event(name = "door.opened.v1")]
#[derive(Serialize, Deserialize)]
struct Opened;

/// It borrows from the attempt.
struct Actor<'a>(&'a str);

impl<'a> FromAttempt<'a> for Actor<'a> {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        attempt.events()[0].header("actor").map(Self).ok_or_else(|| Failure::permanent("no actor"))
    }
}

trait Mailer: Send + Sync {
    fn send(&self, text: String);
}

impl Mailer for Notes {
    fn send(&self, text: String) {
        self.add(text);
    }
}

/// It wraps a state, and so needs what that does.
struct Post(State<dyn Mailer>);

impl FromAttempt<'_> for Post {
    fn from_attempt(attempt: &mut Attempt<'_>) -> Result<Self, Failure> {
        State::from_attempt(attempt).map(Self)
    }

    fn requirement() -> Requirement {
        State::<dyn Mailer>::requirement()
    }
}

/// It is not `Clone`.
struct Ticket(u32);

struct Issuing(u32);

impl Layer for Issuing {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let earlier = attempt.get::<Ticket>().map_or(0, |it| it.0);
        attempt.insert(Ticket(earlier + self.0));
        next.run(attempt).await
    }
}

#[consumer(attempts = 1)]
async fn greet(_: &Opened, actor: Actor<'_>, Extension(ticket): Extension<Ticket>, post: Post) {
    post.0.send(format!("{} has ticket {}", actor.0, ticket.0));
}

fn greeting(notes: &Notes) -> Builder {
    eventbus::builder().only(["macros.greet"]).state::<Arc<dyn Mailer>>(Arc::new(notes.clone()))
}

#[tokio::test]
async fn parameters_come_from_the_event_the_layers_and_the_states() {
    let notes = Notes::default();
    let broker = greeting(&notes).layer(Issuing(10)).layer(Issuing(1)).run(Memory).await.unwrap();
    broker.publish_all([Opened, Opened]).header("actor", "u-7").await.unwrap();
    broker.publish(Opened).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), ["u-7 has ticket 11"; 2]);
    assert_eq!(broker.find_exhausted(1).await.unwrap()[0].last_error, "no actor");
}

#[tokio::test]
async fn what_is_missing_is_named_with_its_fix() {
    let no_state = eventbus::builder().only(["macros.greet"]).run(Memory).await.unwrap_err();
    assert_mentions(no_state, &["pass an `Arc<dyn macros::own_parameters::Mailer>`"]);

    let broker = greeting(&Notes::default()).run(Memory).await.unwrap();
    broker.publish(Opened).header("actor", "u-7").await.unwrap();
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_mentions(letter.last_error, &["Ticket>`", "add a layer that inserts one"]);
}
