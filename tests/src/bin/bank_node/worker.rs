//! Three consumers that note what they are given, two that keep the ledger, and one that
//! records how transfers end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use eventbus::{Config, Delivery, Event, Failure, Metadata, Registration, RetryDelay, event};
use eventbus_tests::bank::{Journal, NodeId, Note, Observer, Release, Serial, Site, is_announced};
use eventbus_tests::libraries::{Pool, Sql, SqlError};
use serde::{Deserialize, Serialize};

use crate::OrderPlaced;
use crate::transfer::TransferConcluded;

#[event(name = "bank.payer-debited.v1", key = payee)]
#[derive(Serialize, Deserialize)]
pub struct PayerDebited {
    pub serial: Serial,
    payee: i32,
    pub cents: i64,
}

#[event(name = "transfer.credited.v1", key = serial)]
#[derive(Serialize, Deserialize)]
pub struct PayeeCredited {
    pub serial: Serial,
}

/// A few events fail their first attempt, so that faults meet retries too.
fn stumble(serial: Serial, metadata: &Metadata) -> anyhow::Result<()> {
    ensure!(serial % 499 != 7 || metadata.attempt() > 1, "this event always fails at first");
    Ok(())
}

/// `O` is the newest version of an order that the release knows.
pub fn consumers<O: Event + Copy + Into<OrderPlaced>>(
    release: Release,
    node: NodeId,
    site: &Site,
    pool: &Pool,
) -> Vec<Registration> {
    let (fifo, keyed, unordered) = (Config::fifo, Config::keyed, Config::unordered);
    let limited = || keyed().fair().rate("5000/s").concurrency(6).concurrency_per_tenant(2);
    let first = match release {
        Release::Third => ("fifo-2", fifo().renamed_from("fifo")),
        _ => ("fifo", fifo()),
    };
    let second = match release {
        Release::First => ("keyed", limited()),
        Release::Second => ("keyed-2", fifo().renamed_from("keyed")),
        _ => ("keyed-2", limited().renamed_from("keyed")),
    };
    let third = match release {
        Release::First | Release::Second => ("unordered", unordered()),
        Release::Third => ("unordered", keyed()),
        Release::Forgetful => ("unordered-2", unordered()),
        Release::Mended => ("unordered-2", unordered().renamed_from("unordered")),
    };
    let debits = if release == Release::Second { fifo() } else { keyed().workers(3) };
    let shared = Arc::new((Journal::open(&site.journal(), node), site.clone()));
    let observers =
        Observer::ALL.into_iter().zip([first, second, third]).map(|(observer, (id, config))| {
            let shared = shared.clone();
            Registration::new(id, patient(config), move |order: Delivery<O>| {
                observe(observer, order, shared.clone())
            })
        });
    let debits = patient(debits).filter(|order: &O| (*order).into().cents != 0);
    let ledger = [
        pool.transactional("debit", debits, |it, transaction| {
            Box::pin(debit::<O>(it, transaction))
        }),
        pool.transactional("credit", patient(keyed().workers(1)), |it, transaction| {
            Box::pin(credit(it, transaction))
        }),
        pool.transactional("conclude", patient(keyed().workers(1)), |it, transaction| {
            Box::pin(conclude(it, transaction))
        }),
    ];
    observers.chain(ledger).collect()
}

fn patient(config: Config) -> Config {
    config.attempts(100).retry_delay(RetryDelay::fixed(Duration::from_millis(5)))
}

async fn observe<O: Event + Copy + Into<OrderPlaced>>(
    observer: Observer,
    order: Delivery<O>,
    shared: Arc<(Journal, Site)>,
) -> Result<(), Failure> {
    let ((journal, site), serial) = (&*shared, (*order).into().serial);
    // It gives a later event of the same key the chance to overtake.
    tokio::task::yield_now().await;
    stumble(serial, order.metadata())?;
    let is_picky = site.operated && observer == Observer::Unordered;
    if is_picky && serial % 211 == 3 && !site.pardon(serial).exists() {
        journal.note(Note::Refused(serial));
        return Err(Failure::permanent("this event waits for an operator"));
    }
    journal.note(Note::Handled(observer, serial));
    Ok(())
}

async fn debit<O: Event + Copy + Into<OrderPlaced>>(
    order: Delivery<O>,
    transaction: Sql<'_>,
) -> Result<(), Failure> {
    let OrderPlaced { serial, account, payee, cents } = (*order).into();
    book(transaction, serial, account, -cents).await?;
    order.broker().publish(PayerDebited { serial, payee, cents }).await?;
    Ok(stumble(serial, order.metadata())?)
}

async fn credit(debited: Delivery<PayerDebited>, transaction: Sql<'_>) -> Result<(), Failure> {
    book(transaction, debited.serial, debited.payee, debited.cents).await?;
    if is_announced(debited.serial) {
        debited.broker().publish(PayeeCredited { serial: debited.serial }).await?;
    }
    Ok(stumble(debited.serial, debited.metadata())?)
}

async fn conclude(end: Delivery<TransferConcluded>, mut sql: Sql<'_>) -> Result<(), Failure> {
    let (serial, outcome) = (end.serial, serde_json::to_string(&end.outcome)?);
    let insert = format!("insert into outcome (serial, outcome) values ({serial}, '{outcome}')");
    Ok(sql.execute(&insert).await?)
}

/// Not idempotent, on purpose: a second booking would stand beside the first.
async fn book(mut sql: Sql<'_>, serial: Serial, account: i32, cents: i64) -> Result<(), SqlError> {
    let book = format!(
        "with changed as (update balance set cents = cents + {cents} where account = {account} returning account)
        insert into booking (serial, account, cents) select {serial}, account, {cents} from changed"
    );
    sql.execute(&book).await
}
