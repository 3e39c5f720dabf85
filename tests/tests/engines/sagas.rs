//! Sagas, in real time. The kit's tests have timers and early events in virtual time.

use eventbus::{
    Attempt, DeadLetterFilter, Layer, Next, Outcome, SagaEffect, SagaFilter, SagaPhase, Seek,
};

use crate::fixture::orders::*;
use crate::fixture::*;

struct Counting(Recorder<()>);

impl Layer for Counting {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        if attempt.consumer() == ORDERS {
            self.0.record(());
        }
        next.run(attempt).await
    }
}

#[apply(any_engine)]
async fn each_instance_takes_its_events_in_order_and_once_whatever_their_own_keys(
    harness: &Harness,
) {
    let spy = Spy::new();
    let broker = with_orders(harness, [spy.on_echoes("spy", Config::fifo())]).await;
    broker.publish_all((0..7).map(opened)).await.unwrap();
    broker.publish_all((0..140).map(|n| added(n % 7, n))).await.unwrap();
    broker.publish(closed(0)).await.unwrap();
    broker.settled().await.unwrap();
    for key in 0..7 {
        assert_eq!(items(&broker, &key.to_string(), None).await, numbers((key..140).step_by(7)));
    }
    assert_eq!(sorted(spy.handled.all()), numbers(0..140));
    let status = broker.admin().status().await.unwrap();
    assert_eq!((status.delayed, status_of(&broker, ORDERS).await.saga.unwrap().open), (6, 6));
}

#[apply(sql)]
async fn instances_run_on_all_nodes(harness: &Harness) {
    let steps = [Recorder::new(), Recorder::new()];
    let node = |at: usize| {
        harness.run(harness.builder([]).only([ORDERS]).layer(Counting(steps[at].clone())))
    };
    let (broker, _other) = (node(0).await, node(1).await);
    let holders =
        format!("select count(distinct holder) from {}", harness.database().table("lane"));
    eventually("the lanes to be shared", async || {
        harness.database().numbers(&holders).await == [2]
    })
    .await;
    broker.publish_all((0..40).map(opened)).await.unwrap();
    broker.publish_all((0..200).map(|n| added(n % 40, n))).await.unwrap();
    broker.settled().await.unwrap();
    for key in 0..40 {
        assert_eq!(items(&broker, &key.to_string(), None).await, numbers((key..200).step_by(40)));
    }
    let steps = steps.map(|it| it.all().len());
    assert!(steps[0] > 0 && steps[1] > 0 && steps[0] + steps[1] == 240, "{steps:?}");
    assert_eq!(status_of(&broker, ORDERS).await.backlog, 0);
}

#[apply(sql)]
async fn an_event_stays_in_the_lane_that_its_first_reader_chose(harness: &Harness) {
    let (web, database) =
        (harness.run(harness.builder([]).only([ORDERS]).publish_only()).await, harness.database());
    web.publish_all((0..40).map(opened)).await.unwrap();
    // As a release that could not read them would have left it: all in one group, whose lane alone is behind.
    let (route, lane) = (database.table("saga_route"), database.table("lane"));
    let rows =
        Vec::from_iter((1..=40).map(|at| format!("((select min(consumer) from {lane}), {at}, 0)")))
            .join(", ");
    harness.drain([]).await;
    // The lane of group 0, of 32.
    let fallback = 25;
    database.execute(&format!("insert into {route} values {rows}; update {lane} set cursor = 40 where number <> {fallback}")).await;
    assert_eq!(status_of(&web, ORDERS).await.backlog, 40);
    let broker = with_orders(harness, []).await;
    broker.settled().await.unwrap();
    assert_eq!(status_of(&broker, ORDERS).await.saga.unwrap().open, 40);
    eventually("the routes to be pruned", async || database.count("saga_route").await == 0).await;
}

#[apply(any_engine)]
async fn a_failing_step_keeps_nothing_and_holds_its_own_instance_with_its_timer(harness: &Harness) {
    let (echoes, deadlines, key) = (Spy::new(), Spy::new(), &format!("held-{:?}", harness.kind));
    SOLD_OUT.lock().unwrap().insert(key.clone());
    let broker = with_orders(
        harness,
        [
            echoes.on_echoes("echoes", Config::fifo()),
            deadlines.on_ticks("deadlines", Config::fifo()),
        ],
    )
    .await;
    broker.admin().pause(ORDERS).await.unwrap();
    broker.publish_all([Opened { deadline_ms: 0, ..opened(key) }, opened("free")]).await.unwrap();
    let ids = broker.publish_all([added(key, 1), added(key, 2), added("free", 3)]).await.unwrap();
    broker.admin().resume(ORDERS).await.unwrap();
    assert_eq!(broker.wait_for(&ids[0], ORDERS).await.unwrap(), Outcome::Parked);
    broker.settled().await.unwrap();
    assert_eq!(
        (echoes.handled.all(), deadlines.calls(), items(&broker, key, None).await),
        (vec![3], vec![], vec![])
    );
    assert!(status_of(&broker, ORDERS).await.held);

    SOLD_OUT.lock().unwrap().remove(key);
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    assert_eq!(deadlines.handled.wait_for(1).await, [2]);
    assert_eq!(echoes.handled.wait_for(3).await, [3, 1, 2]);
}

#[apply(any_engine)]
async fn early_events_run_after_the_start_and_those_that_no_step_takes_are_counted(
    harness: &Harness,
) {
    let broker = with_orders(harness, []).await;
    broker.publish_all([added("a", 1), added("a", 2)]).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(status_of(&broker, ORDERS).await.saga.unwrap().waiting, 1);
    broker.publish_all([opened("a"), opened("a")]).await.unwrap();
    broker.publish(closed("a")).await.unwrap();
    broker.publish(added("a", 3)).await.unwrap();
    broker.settled().await.unwrap();

    use SagaEffect::*;
    let effects =
        Vec::from_iter(order(&broker, "a", None).await.unwrap().history.iter().map(|it| it.effect));
    assert_eq!(effects, [Kept, Kept, Started, Handled, Handled, Ignored, Completed, Ignored]);
    assert_eq!(items(&broker, "a", None).await, [1, 2]);
    let saga = status_of(&broker, ORDERS).await.saga.unwrap();
    assert_eq!(
        (saga.open, saga.waiting, saga.ignored, broker.admin().status().await.unwrap().delayed),
        (0, 0, 2, 0)
    );
}

#[apply(any_engine)]
async fn tenants_with_one_key_have_instances_of_their_own(harness: &Harness) {
    let seen = Recorder::new();
    let broker = with_orders(harness, [watching(&seen)]).await;
    broker.publish(opened(7)).tenant("acme").correlation_id("basket").await.unwrap();
    let cause = broker.publish(added(7, 1)).await.unwrap();
    broker.publish(opened(7)).tenant("globex").await.unwrap();
    broker.publish(added(7, 2)).tenant("globex").await.unwrap();
    broker.publish(added(7, 3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(
        [items(&broker, "7", Some("acme")).await, items(&broker, "7", Some("globex")).await],
        [[1], [2]]
    );
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["several tenants"]);
    let echo = seen.all().into_iter().find(|it| it.name() == "test.echoed.v1").unwrap();
    assert_eq!(
        (echo.tenant(), echo.correlation_id(), echo.causation_id()),
        (Some("acme"), "basket", Some(cause.as_str()))
    );
}

#[apply(any_engine)]
async fn a_start_never_joins_the_instance_of_another_tenant_or_of_none(harness: &Harness) {
    let broker = with_orders(harness, []).await;
    broker.publish(opened("a")).await.unwrap();
    broker.publish_all(["a", "b"].map(opened)).tenant("acme").await.unwrap();
    broker.publish(opened("b")).await.unwrap();
    broker.settled().await.unwrap();
    let saga = status_of(&broker, ORDERS).await.saga.unwrap();
    assert_eq!((saga.open, saga.ignored), (4, 0));
}

#[apply(any_engine)]
async fn an_event_that_cannot_be_read_holds_its_instance_and_no_other(harness: &Harness) {
    let broker = with_orders(harness, []).await;
    broker.publish_all(["a", "1"].map(opened)).await.unwrap();
    broker.publish_raw("test.item-added.v1", r#"{"to": "a", "n": "one"}"#).key("1").await.unwrap();
    broker.settled().await.unwrap();
    broker.publish_all([added("a", 1), added("1", 1)]).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(
        [items(&broker, "a", None).await, items(&broker, "1", None).await],
        [vec![], vec![1]]
    );
}

#[apply(any_engine)]
async fn a_start_can_do_without_an_early_event_whose_step_fails(harness: &Harness) {
    let key = &format!("early-{:?}", harness.kind);
    SOLD_OUT.lock().unwrap().insert(key.clone());
    let broker = with_orders(harness, []).await;
    broker.publish(added(key, 1)).await.unwrap();
    broker.settled().await.unwrap();
    broker.publish(opened(key)).await.unwrap();
    broker.settled().await.unwrap();
    let error = broker.find_exhausted(1).await.unwrap().remove(0).last_error;
    assert_mentions(&error, &["early event test.item-added.v1", "sold out"]);
    assert!(broker.admin().cancel(&error.rsplit(' ').next().unwrap().into()).await.unwrap());
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(items(&broker, key, None).await, [0; 0]);
}

#[apply(any_engine)]
async fn an_operator_lists_and_ends_instances_and_cannot_seek(harness: &Harness) {
    let broker = with_orders(harness, [Spy::new().on_ticks("plain", Config::fifo())]).await;
    let (admin, long) = (broker.admin(), "ключ".repeat(120));
    for key in ["b", &long, "a"] {
        let id = broker.publish(opened(key)).tenant(key).await.unwrap();
        broker.wait_for(&id, ORDERS).await.unwrap();
    }
    broker.publish(added("a", 5)).await.unwrap();
    broker.settled().await.unwrap();
    let keys = async |filter: SagaFilter, skip| {
        Vec::from_iter(
            admin
                .saga_instances(ORDERS, &filter, skip, 2)
                .await
                .unwrap()
                .into_iter()
                .map(|it| it.key),
        )
    };
    assert_eq!(
        [keys(SagaFilter::all(), 0).await, keys(SagaFilter::all(), 2).await].concat(),
        ["b", &long, "a"]
    );
    let first = order(&broker, "b", None).await.unwrap();
    assert_eq!(first.timers[0].due_at, first.started_at + FOREVER);
    assert_eq!(keys(SagaFilter::all().started_before(first.started_at), 0).await, ["b"]);
    assert_eq!(keys(SagaFilter::all().containing("[5]").tenant("a"), 0).await, ["a"]);

    let timer = admin.delayed(&Default::default(), None, 1).await.unwrap().remove(0).envelope;
    assert_mentions(admin.cancel(timer.id()).await.unwrap_err(), &["end the instance"]);
    assert_eq!(
        [
            admin.end_saga_instance(ORDERS, "b", None).await.unwrap(),
            admin.end_saga_instance(ORDERS, "b", None).await.unwrap()
        ],
        [true, false]
    );
    assert_eq!(keys(SagaFilter::all().phase(SagaPhase::Ended), 0).await, ["b"]);
    assert_eq!(admin.status().await.unwrap().delayed, 2);

    assert_mentions(admin.seek(ORDERS, Seek::Earliest).await.unwrap_err(), &["is a saga"]);
    assert_mentions(admin.saga_instance("plain", "a", None).await.unwrap_err(), &["no saga"]);
    assert_eq!(items(&broker, "a", None).await, [5]);
}

#[apply(durable)]
async fn state_and_timers_outlive_a_node_and_go_with_their_saga(harness: &Harness) {
    let (broker, database) = (with_orders(harness, []).await, harness.database());
    broker.publish_all([opened("a"), opened("b")]).await.unwrap();
    broker.publish(added("a", 1)).await.unwrap();
    broker.publish(closed("b")).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    let refusal =
        harness.try_run(harness.builder([Spy::new().on_ticks(ORDERS, Config::keyed())])).await;
    assert_mentions(refusal.unwrap_err(), &["is not a saga", "new `id`"]);

    let table = database.table("saga_instance");
    database
        .execute(&format!("update {table} set expires_at = started_at where phase = 'completed'"))
        .await;
    let broker = with_orders(harness, []).await;
    broker.publish(added("a", 2)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(items(&broker, "a", None).await, [1, 2]);
    eventually("the completed one to be pruned", async || {
        order(&broker, "b", None).await.is_none()
    })
    .await;
    broker.stop().await.unwrap();

    assert_eq!([database.count("saga_instance").await, database.count("delayed").await], [1, 1]);
    harness.publisher().await.admin().delete_consumer(ORDERS).await.unwrap();
    assert_eq!([database.count("saga_instance").await, database.count("delayed").await], [0, 0]);
}

#[apply(memory_only)]
async fn configure_cannot_take_a_sagas_order_away(harness: &Harness) {
    let builder = harness.builder([]).only([ORDERS]).configure(ORDERS, |_| Config::unordered());
    assert_mentions(harness.try_run(builder).await.unwrap_err(), &["a saga has its own ordering"]);
}
