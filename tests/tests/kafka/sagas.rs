//! A saga whose events come through several topics, and erasure of what Kafka still has.

use std::sync::atomic::{AtomicBool, Ordering};

use eventbus::{DeadLetterFilter, EraseFilter, Saga, SagaInstance, SagaPhase, event, saga};
use serde::{Deserialize, Serialize};

use crate::fixture::*;

#[event(name = "parcel.packed.v1")]
#[derive(Serialize, Deserialize)]
struct Packed {
    parcel: u32,
}

#[event(name = "courier.scanned.v1", key = station)]
#[derive(Serialize, Deserialize)]
struct Scanned {
    parcel: u32,
    station: u32,
}

#[event(name = "customer.signed.v1")]
#[derive(Serialize, Deserialize)]
struct Signed {
    parcel: u32,
}

const UNREADABLE: u32 = 99;
static SCANNER_IS_MENDED: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
struct Shipment {
    stations: Vec<u32>,
}

#[saga(id = "shipment", attempts = 1, start_within = "5s")]
impl Shipment {
    #[start(key = parcel)]
    fn packed(_: &Packed) -> Self {
        Self { stations: Vec::new() }
    }

    #[on(key = parcel)]
    fn scanned(&mut self, scan: &Scanned) -> Result<(), &'static str> {
        self.stations.push(scan.station);
        let is_read = scan.station != UNREADABLE || SCANNER_IS_MENDED.load(Ordering::SeqCst);
        if is_read { Ok(()) } else { Err("unreadable") }
    }

    #[on(key = parcel)]
    fn signed(&mut self, _: &Signed, saga: &mut Saga) {
        saga.complete();
    }
}

async fn worker(engine: impl eventbus::Engine) -> Result<Broker, eventbus::Error> {
    eventbus::builder().only(["shipment"]).run(engine).await
}

async fn shipment(broker: &Broker, parcel: u32) -> SagaInstance {
    broker.admin().saga_instance("shipment", &parcel.to_string(), None).await.unwrap().unwrap()
}

async fn stations(broker: &Broker, parcel: u32) -> Vec<u32> {
    shipment(broker, parcel).await.state::<Shipment>().unwrap().stations
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_nodes_take_each_step_once_though_an_instance_is_spread_over_partitions() {
    let site = Site::new().await;
    let broker = worker(site.kafka().partitions(4)).await.unwrap();
    let _peer = worker(site.kafka().partitions(4)).await.unwrap();
    let scans = (0..5).flat_map(|parcel| (0..20).map(move |station| Scanned { parcel, station }));
    let mut transaction = site.pool.begin().await.unwrap();
    broker.publish_all_in(&mut transaction, scans).await.unwrap();
    broker.publish_all_in(&mut transaction, (0..5).map(|parcel| Packed { parcel })).await.unwrap();
    transaction.commit().await.unwrap();
    settle(&broker).await;
    for parcel in 0..5 {
        let mut stations = stations(&broker, parcel).await;
        stations.sort_unstable();
        assert_eq!(stations, Vec::from_iter(0..20));
    }
    site.await_health(&broker).await;
}

#[tokio::test]
async fn a_dead_letter_holds_its_instance_in_other_topics_too() {
    let site = Site::new().await;
    let broker = worker(site.kafka()).await.unwrap();
    broker.publish_all([1, 2].map(|parcel| Packed { parcel })).await.unwrap();
    settle(&broker).await;
    broker.publish(Scanned { parcel: 1, station: UNREADABLE }).await.unwrap();
    settle(&broker).await;
    broker.publish_all([1, 2].map(|parcel| Signed { parcel })).await.unwrap();
    let phase = async |parcel| shipment(&broker, parcel).await.phase;
    eventually("the one to wait and the other to end", async || {
        site.consumer("shipment").await.flow.snoozed == 1 && phase(2).await == SagaPhase::Completed
    })
    .await;
    assert_eq!(phase(1).await, SagaPhase::Open);

    SCANNER_IS_MENDED.store(true, Ordering::SeqCst);
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    settle(&broker).await;
    assert_eq!(
        (phase(1).await, stations(&broker, 1).await),
        (SagaPhase::Completed, vec![UNREADABLE])
    );
}

#[tokio::test]
async fn an_event_whose_start_never_comes_is_parked_as_itself_and_can_be_resubmitted() {
    let site = Site::new().await;
    let broker = worker(site.kafka()).await.unwrap();
    let id = broker.publish(Scanned { parcel: 1, station: 7 }).await.unwrap();
    eventually("it to be parked", async || site.consumer("shipment").await.dead_letters == 1).await;
    let all = DeadLetterFilter::all();
    let parked = broker.admin().dead_letters(&all, 10).await.unwrap().remove(0);
    assert_eq!((parked.envelope.id(), parked.envelope.name()), (&id, "courier.scanned.v1"));

    broker.publish(Packed { parcel: 1 }).await.unwrap();
    settle(&broker).await;
    broker.admin().resubmit_all(&all).await.unwrap();
    settle(&broker).await;
    assert_eq!(stations(&broker, 1).await, [7]);
}

#[tokio::test]
async fn a_saga_moves_to_kafka_with_its_instances_and_backlog_but_not_with_a_dead_letter() {
    let site = Site::new().await;
    let web = eventbus::builder().only(["shipment"]).publish_only().run(&site.url).await.unwrap();
    let old = worker(&site.url).await.unwrap();
    old.publish(Packed { parcel: 1 }).await.unwrap();
    old.publish_raw("courier.scanned.v1", "{}").await.unwrap();
    settle(&old).await;
    old.stop().await.unwrap();
    web.publish(Scanned { parcel: 1, station: 1 }).await.unwrap();
    assert_mentions(worker(site.kafka()).await.unwrap_err(), &["saga \"shipment\"", "dead letter"]);

    web.admin().discard_all(&DeadLetterFilter::all()).await.unwrap();
    let broker = worker(site.kafka()).await.unwrap();
    broker.publish(Scanned { parcel: 1, station: 2 }).await.unwrap();
    settle(&broker).await;
    assert_eq!(stations(&broker, 1).await.iter().sum::<u32>(), 3);
}

#[tokio::test]
async fn a_consumer_skips_kafkas_copy_of_an_erased_event() {
    let (site, seen) = (Site::new().await, Recorder::default());
    let broker = start(site.kafka().partitions(1), [noting("note", Config::fifo(), &seen)]).await;
    broker.admin().pause("note").await.unwrap();
    broker.publish_all(orders(0..3)).await.unwrap();
    site.await_backlog(FORWARDER, 0).await;
    let erased = broker.admin().erase(&EraseFilter::new().key("1")).await.unwrap();
    assert_mentions(&erased.out_of_reach[0], &["Kafka"]);
    broker.admin().resume("note").await.unwrap();
    settle(&broker).await;
    assert_eq!((erased.events, seen.all()), (1, vec![0, 2]));
    site.await_health(&broker).await;
}
