//! Plain handlers with default settings.

use std::sync::Arc;
use std::time::Duration;

use bench_harness::{Batch, Event, INSERT_EFFECT, Order, Scenario, Tally, Work};
use eventbus::{Builder, Config, Delivery, Registration, State, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

/// Its JSON is that of `order`.
#[event(name = "order.placed.v1", key = customer)]
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
pub struct Placed {
    order: Event,
    #[serde(skip)]
    customer: u32,
}

impl From<Event> for Placed {
    fn from(order: Event) -> Self {
        Self { customer: order.customer, order }
    }
}

macro_rules! fifo_consumers {
    ($($name:ident = $index:literal),*) => {$(
        #[consumer]
        async fn $name(event: &Placed, tally: State<Arc<Tally>>) {
            tally.record($index, &event.order);
        }
    )*};
}

fifo_consumers!(
    fifo_0 = 0,
    fifo_1 = 1,
    fifo_2 = 2,
    fifo_3 = 3,
    fifo_4 = 4,
    fifo_5 = 5,
    fifo_6 = 6,
    fifo_7 = 7
);

#[consumer(keyed)]
async fn keyed(event: &Placed, tally: State<Arc<Tally>>) {
    tally.record(0, &event.order);
}

#[consumer(unordered)]
async fn unordered(event: &Placed, tally: State<Arc<Tally>>) {
    tally.record(0, &event.order);
}

#[consumer(unordered)]
async fn waiting(event: &Placed, wait: State<Duration>, tally: State<Arc<Tally>>) {
    tokio::time::sleep(*wait).await;
    tally.record(0, &event.order);
}

async fn insert(event: &Placed, connection: &mut PgConnection, tally: &Tally) -> sqlx::Result<()> {
    let Event { id, cents, .. } = event.order;
    sqlx::query(INSERT_EFFECT).bind(id).bind(cents).execute(connection).await?;
    tally.record(0, &event.order);
    Ok(())
}

#[consumer]
async fn writing(
    event: &Placed,
    tx: &mut PgConnection,
    tally: State<Arc<Tally>>,
) -> sqlx::Result<()> {
    insert(event, tx, &tally).await
}

#[consumer(keyed)]
async fn writing_keyed(
    event: &Placed,
    tx: &mut PgConnection,
    tally: State<Arc<Tally>>,
) -> sqlx::Result<()> {
    insert(event, tx, &tally).await
}

#[consumer(batch = 1000)]
async fn writing_each(
    events: &[Placed],
    tx: &mut PgConnection,
    tally: State<Arc<Tally>>,
) -> sqlx::Result<()> {
    for event in events {
        insert(event, tx, &tally).await?;
    }
    Ok(())
}

#[consumer(batch = 1000)]
async fn writing_all(
    events: &[Placed],
    tx: &mut PgConnection,
    tally: State<Arc<Tally>>,
) -> sqlx::Result<()> {
    let (ids, cents): (Vec<_>, Vec<_>) =
        events.iter().map(|it| (it.order.id, it.order.cents)).unzip();
    let insert = "INSERT INTO effects (id, cents) SELECT * FROM unnest($1::bigint[], $2::bigint[])";
    sqlx::query(insert).bind(ids).bind(cents).execute(tx).await?;
    events.iter().for_each(|event| tally.record(0, &event.order));
    Ok(())
}

/// A builder with the scenario's consumers. Without a tally, it only publishes.
pub fn builder(scenario: &Scenario, tally: Option<Arc<Tally>>) -> Builder {
    let names = match scenario.order {
        _ if scenario.work == Work::Idle => Vec::new(),
        _ if scenario.batch == Batch::InsertEach => vec!["writing_each".to_owned()],
        _ if scenario.batch == Batch::InsertAll => vec!["writing_all".to_owned()],
        Order::Keyed if scenario.transactional => vec!["writing_keyed".to_owned()],
        _ if scenario.transactional => vec!["writing".to_owned()],
        _ if scenario.wait_ms > 0 => vec!["waiting".to_owned()],
        Order::Keyed => vec!["keyed".to_owned()],
        Order::Unordered => vec!["unordered".to_owned()],
        Order::Fifo | Order::Any => (0..scenario.consumers).map(|n| format!("fifo_{n}")).collect(),
    };
    let mut builder =
        eventbus::builder().only(names.iter().map(|name| format!("bench_eventbus.{name}")));
    let Some(tally) = tally else { return builder.publish_only() };
    if scenario.work == Work::Idle {
        for index in 0..scenario.consumers {
            let tally = tally.clone();
            let record = move |event: Delivery<Placed>| {
                tally.record(index, &event.order);
                async {}
            };
            let id = format!("idle-{index}");
            builder = builder.subscribe(Registration::new(id, Config::default(), record));
        }
    }
    builder.state(tally).state(Duration::from_millis(scenario.wait_ms))
}
