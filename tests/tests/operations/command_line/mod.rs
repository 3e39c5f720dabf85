//! The real binary, on stores that real brokers have filled.

mod consumers;
mod dead_letters;
mod events;
mod program;
mod publishing;
mod stores;

use eventbus::{Broker, Config};

use crate::shop::{OrderPlaced, fussy, settle, shop};
use crate::stores::Store;

/// A running broker, whose consumer `stock` has parked an order for each of these errors.
async fn with_dead_letters(store: &Store, errors: &[&str]) -> Broker {
    let stock = fussy("stock", Config::fifo().attempts(1));
    let broker = shop([stock]).run(store.url()).await.unwrap();
    let orders =
        (1..).zip(errors).map(|(number, note)| OrderPlaced { number, note: note.to_string() });
    broker.publish_all(orders).await.unwrap();
    settle(&broker).await;
    broker
}
