//! A lively shop to look at: traffic, a flaky consumer, dead letters, a saga and a schedule.
//! It runs until Ctrl-C.
//!
//! ```sh
//! cargo run --example dashboard [-- 127.0.0.1:7878]
//! ```

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use eventbus::{Broker, Dashboard, Failure, Saga, Tick, consumer, event, saga, schedule};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

#[event(name = "order.placed.v1", key = customer)]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    number: u64,
    customer: u32,
    cents: u32,
    currency: String,
    note: String,
}

#[event(name = "invoice.issued.v1")]
#[derive(Serialize, Deserialize)]
struct InvoiceIssued {
    order: u64,
}

#[event(name = "parcel.packed.v1")]
#[derive(Serialize, Deserialize)]
struct ParcelPacked {
    order: u64,
}

#[event(name = "review.wanted.v1", key = order)]
#[derive(Serialize, Deserialize)]
struct ReviewWanted {
    order: u64,
}

#[event(name = "stock.count-due.v1")]
#[derive(Serialize, Deserialize)]
struct StockCountDue {}

#[derive(Serialize, Deserialize)]
struct Fulfilment {
    order: u64,
    invoiced: bool,
    packed: bool,
}

#[saga(id = "orders.fulfilment")]
impl Fulfilment {
    #[start(key = number)]
    fn placed(order: &OrderPlaced, saga: &mut Saga) -> Self {
        saga.set_timer("deadline", Duration::from_secs(30 * 60));
        Self { order: order.number, invoiced: false, packed: false }
    }

    #[on(key = order)]
    fn invoiced(&mut self, _: &InvoiceIssued, saga: &mut Saga) {
        self.invoiced = true;
        self.complete_if_ready(saga);
    }

    #[on(key = order)]
    fn packed(&mut self, _: &ParcelPacked, saga: &mut Saga) {
        self.packed = true;
        self.complete_if_ready(saga);
    }

    #[timer]
    fn deadline(&mut self, saga: &mut Saga) {
        saga.complete();
    }

    fn complete_if_ready(&self, saga: &mut Saga) {
        if self.invoiced && self.packed {
            saga.complete();
        }
    }
}

#[schedule(cron = "* * * * *", id = "stock.count")]
fn stock_count_due(_: Tick) -> StockCountDue {
    StockCountDue {}
}

#[consumer(id = "warehouse.count")]
async fn count_stock(_: &StockCountDue) {}

#[consumer(id = "billing.invoice", keyed)]
async fn invoice(order: &OrderPlaced, broker: Broker) -> Result<(), Failure> {
    if order.currency != "EUR" {
        let error = format!("order {} is in the unknown currency {}", order.number, order.currency);
        return Err(Failure::permanent(error));
    }
    broker.publish(InvoiceIssued { order: order.number }).await?;
    Ok(())
}

/// It keeps up with the average, but not with the rush.
#[consumer(id = "warehouse.pack")]
async fn pack(order: &OrderPlaced, broker: Broker) -> Result<()> {
    sleep(Duration::from_millis(65)).await;
    broker.publish(ParcelPacked { order: order.number }).await?;
    Ok(())
}

#[consumer(id = "mail.receipt", unordered, attempts = 3, retry_delay = "2s..8s")]
async fn mail_receipt(_: &InvoiceIssued) -> Result<()> {
    if fastrand::u8(..100) < 15 {
        bail!("the mail server did not answer within {} ms", fastrand::u32(3000..3100));
    }
    Ok(())
}

#[consumer(id = "tracking.register", unordered)]
async fn register_parcel(parcel: &ParcelPacked, broker: Broker) -> Result<()> {
    if parcel.order.is_multiple_of(50) {
        let review = ReviewWanted { order: parcel.order };
        broker.publish(review).delay(Duration::from_secs(120)).await?;
    }
    Ok(())
}

async fn take_orders(broker: &Broker) -> Result<()> {
    let start = Instant::now();
    for number in 1.. {
        let odd = number % 400 == 3;
        let (currency, note) = if odd { ("XTS", "<script>alert(1)</script>") } else { ("EUR", "") };
        let (customer, cents) = (fastrand::u32(1..500), fastrand::u32(500..20_000));
        let (currency, note) = (currency.to_owned(), note.to_owned());
        let tenant = if customer % 3 == 0 { "acme" } else { "globex" };
        broker
            .publish(OrderPlaced { number, customer, cents, currency, note })
            .tenant(tenant)
            .await?;
        let per_second = 12.0 + 9.0 * (start.elapsed().as_secs_f64() / 15.0).sin();
        sleep(Duration::from_secs_f64(2.0 * fastrand::f64() / per_second)).await;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:0".to_owned());
    let listener = tokio::net::TcpListener::bind(address).await?;
    let address = listener.local_addr()?;
    ensure!(address.ip().is_loopback(), "it has no HTTPS, so give a loopback address");

    let folder = tempfile::tempdir()?;
    let url = format!("sqlite://{}", folder.path().join("shop.db").display());
    let broker = eventbus::run(&url).await?;
    // A real service reads a long secret from its configuration.
    let token = format!("{:032x}", fastrand::u128(..));
    let dashboard = Dashboard::new(broker.admin()).token(&token);
    let app = axum::Router::new().nest_service("/bus", dashboard.router());
    println!("The dashboard is at http://operator:{token}@{address}/bus/");
    println!("The command line takes --url {url}");

    tokio::select! {
        served = axum::serve(listener, app) => served?,
        taken = take_orders(&broker) => taken?,
        signalled = tokio::signal::ctrl_c() => signalled?,
    }
    Ok(broker.stop().await?)
}
