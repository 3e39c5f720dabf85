//! An application with some of everything, under the long names that a large company gives.

use std::time::Duration;

use eventbus::{Broker, Config, Registration, RetryDelay, Saga, Tick, saga, schedule};
use serde::{Deserialize, Serialize};

use super::*;
use crate::shop::{OrderBilled, OrderPlaced, fussy, order, shop};

pub const SAGA: &str = "fulfilment.international_orders.customs-and-delivery";
pub const SCHEDULE: &str = "accounting.general_ledger.leap-year-reconciliation";
pub const PARKING: &str = "notifications.transactional_email.order-confirmation.europe-west";
pub const RETRYING: &str = "WarehouseManagementSystemInventoryReservationSynchronizer";
pub const TENANT: &str = "0b9f6f0e-6c1d-4b57-9d53-3f8f3a1c7e42";
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Shipment {
    note: String,
    billed: bool,
}

#[saga(id = "fulfilment.international_orders.customs-and-delivery")]
impl Shipment {
    #[start(key = number)]
    fn placed(order: &OrderPlaced, saga: &mut Saga) -> Self {
        saga.set_timer("deadline", HOUR);
        Self { note: order.note.clone(), billed: false }
    }

    #[on(key = number)]
    fn billed(&mut self, _: &OrderBilled, saga: &mut Saga) {
        self.billed = true;
        saga.complete();
    }

    #[timer]
    fn deadline(&mut self, saga: &mut Saga) {
        saga.complete();
    }
}

#[schedule(cron = "0 0 29 2 *", id = "accounting.general_ledger.leap-year-reconciliation")]
fn reconciliation(_: Tick) -> OrderPlaced {
    order(29)
}

pub fn patient() -> Config {
    Config::unordered().retry_delay(RetryDelay::fixed(HOUR))
}

/// Orders 1 to 3 are dead letters, retries and open instances. Order 4 is delayed.
pub async fn company(store: &Store, more: impl IntoIterator<Item = Registration>) -> Broker {
    let own = [fussy(PARKING, Config::fifo().attempts(1)), fussy(RETRYING, patient())];
    let builder = shop(own.into_iter().chain(more)).only([SAGA, SCHEDULE]);
    let broker = builder.run(store.url()).await.unwrap();
    let note =
        "the request to https://mail.internal.example.com/v3/messages/transactional was refused";
    let order = |number| OrderPlaced { number, note: note.to_owned() };
    for number in 1..=3 {
        broker.publish(order(number)).tenant(TENANT).await.unwrap();
    }
    broker.publish(order(4)).tenant(TENANT).delay(HOUR).await.unwrap();
    eventually("the orders to be stuck", async || {
        let status = broker.admin().status().await.unwrap();
        let of = |id| status.consumers.iter().find(|it| it.id == id).unwrap();
        let open = of(SAGA).saga.as_ref().map(|it| it.open);
        (of(PARKING).dead_letters, of(RETRYING).retries, open, status.schedules.len())
            == (3, 3, Some(3), 1)
    })
    .await;
    broker
}
