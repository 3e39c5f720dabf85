//! Headers, and the hook that sees each envelope before it is written.

use eventbus::{Envelope, Limits};

use crate::fixture::*;

fn headers(envelope: &Envelope) -> Vec<(&str, &str)> {
    envelope.headers().collect()
}

#[apply(any_engine)]
async fn headers_arrive_as_they_were_given_by_every_way_in(harness: &Harness) {
    const ODD: &str = "'; \"q\" \\ $1 {now} %_ \r\n\t🦀";
    let seen = Recorder::new();
    let broker = harness.start([watching(&seen)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.publish(tick(1)).header("b", "old").header("b", ODD).header("A", "").await.unwrap();
    broker.publish_all(ticks(2..4)).header("b", ODD).header("A", "").await.unwrap();
    broker.publish(tick(4)).header("b", ODD).header("A", "").idempotency_key("k").await.unwrap();
    let soon = Duration::from_millis(1);
    broker.publish(tick(5)).header("b", ODD).header("A", "").delay(soon).await.unwrap();
    let seen = seen.wait_for(6).await;
    assert_eq!(headers(&seen[0]), []);
    for event in &seen[1..] {
        assert_eq!(headers(event), [("A", ""), ("b", ODD)], "{event:?}");
        assert_eq!([event.header("b"), event.header("a")], [Some(ODD), None]);
        assert!(!format!("{event:?}").contains('🦀'), "values stay out of logs");
    }
}

#[apply(any_engine)]
async fn retries_dead_letters_and_resubmissions_keep_them(harness: &Harness) {
    let actors = Recorder::new();
    let recorder = actors.clone();
    let config = hasty(Config::keyed().attempts(2));
    let failing = Registration::new("failing", config, move |it: Delivery<Tick>| {
        recorder.record(it.metadata().header("actor").map(str::to_owned));
        async { Err::<(), _>("no") }
    });
    let broker = harness.start([failing]).await;
    broker.publish(tick(1)).header("actor", "u-7").await.unwrap();
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!(headers(&letter.envelope), [("actor", "u-7")]);
    assert!(broker.resubmit(&letter.reference).await.unwrap());
    broker.settled().await.unwrap();
    assert_eq!(actors.all(), vec![Some("u-7".to_owned()); 4]);
}

#[apply(any_engine)]
async fn only_the_named_headers_pass_down_a_cascade(harness: &Harness) {
    let seen = Recorder::new();
    let chain = Registration::new("chain", Config::fifo(), async |it: Delivery<Tick>| {
        match it.n {
            0 => it.broker().publish(tick(1)).await,
            _ => it.broker().publish(Echo::of(2)).header("role", "robot").await,
        }
        .map(drop)
    });
    let builder = harness.builder([chain, watching(&seen)]).inherit_headers(["actor", "role"]);
    let broker = harness.run(builder).await;
    let first = broker.publish(tick(0)).header("actor", "u-7").header("role", "admin");
    first.header("token", "secret").await.unwrap();
    let cause = seen.wait_for(3).await.remove(0);
    broker.publish(Echo::of(3)).header("role", "own").caused_by(&cause).await.unwrap();
    let seen = seen.wait_for(4).await;
    for (event, role) in seen[1..].iter().zip(["admin", "robot", "own"]) {
        assert_eq!(headers(event), [("actor", "u-7"), ("role", role)]);
    }
}

#[apply(handlers)]
async fn they_commit_with_the_callers_transaction_and_with_a_handlers(harness: &Harness) {
    let (seen, database) = (Recorder::new(), harness.database());
    let echo = database.transactional("echo", Config::fifo(), |tick, _| {
        Box::pin(async move { Ok(tick.broker().publish(Echo::of(1)).await.map(drop)?) })
    });
    let broker =
        harness.run(harness.builder([echo, watching(&seen)]).inherit_headers(["actor"])).await;
    let mut transaction = database.begin().await;
    transaction.sql().publish(&broker, tick(0)).header("actor", "u-7").await.unwrap();
    transaction.commit().await;
    for event in seen.wait_for(2).await {
        assert_eq!(headers(&event), [("actor", "u-7")]);
    }
}

#[apply(any_engine)]
async fn a_header_that_cannot_travel_is_refused_with_its_cause(harness: &Harness) {
    let seen = Recorder::new();
    let broker = harness.start([watching(&seen)]).await;
    let (long_name, large) = ("n".repeat(256), "v".repeat(16 * 1024));
    for (name, value, cause) in [
        ("", "v", "1 to 255 ASCII"),
        ("acting user", "v", "without spaces"),
        ("größe", "v", "ASCII"),
        (&long_name, "v", "1 to 255"),
        ("CE_type", "v", "reserved"),
        ("Content-Type", "v", "reserved"),
        ("traceparent", "v", "reserved"),
        ("actor", "u\0", "NUL"),
        ("a", &large, "Limits::header_bytes"),
    ] {
        let refusal = broker.publish(tick(0)).header(name, value).await.unwrap_err();
        assert!(!refusal.is_retryable());
        assert_mentions(refusal, &["test.ticked.v1", cause]);
    }
    broker.publish(tick(1)).header("a", &large[1..]).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(seen.all().iter().map(|it| it.key()).collect::<Vec<_>>(), [Some("1")]);
}

#[apply(memory_only)]
async fn the_limit_is_a_setting_and_a_wrong_name_is_a_mistake_in_the_set_up(harness: &Harness) {
    let broker = harness.run(harness.builder([]).limits(Limits::default().header_bytes(3))).await;
    assert_mentions(broker.publish(tick(0)).header("ab", "cd").await.unwrap_err(), &["is 4, over"]);
    let mistake = harness.try_run(harness.builder([]).inherit_headers(["a b"])).await.unwrap_err();
    assert_mentions(mistake, &["`inherit_headers`", "\"a b\""]);
}

#[apply(any_engine)]
async fn a_hook_adds_to_each_envelope_or_refuses_the_whole_call(harness: &Harness) {
    let seen = Recorder::new();
    let builder = harness.builder([watching(&seen)]).on_publish(|envelope| {
        envelope.set_tenant(format!("t{}", envelope.key().unwrap_or_default()));
        Ok(())
    });
    let builder = builder.on_publish(|envelope| match envelope.tenant() {
        Some("t13") => Err("unlucky".into()),
        tenant => {
            envelope.set_header("for", tenant.unwrap_or_default().to_owned());
            Ok(())
        }
    });
    let broker = harness.run(builder).await;
    assert_mentions(broker.publish_all(ticks(12..14)).await.unwrap_err(), &["refused it: unlucky"]);
    // The key is unique within the tenant that the hook has set.
    for n in [1, 2, 1] {
        broker.publish(tick(n)).idempotency_key("same").await.unwrap();
    }
    broker.settled().await.unwrap();
    let seen = seen.all();
    assert_eq!(seen.iter().map(|it| it.header("for").unwrap()).collect::<Vec<_>>(), ["t1", "t2"]);
}

/// These statements name their columns as those of a node of format 1 do.
#[apply(sql)]
async fn a_copy_that_a_node_of_format_1_makes_gets_its_headers(harness: &Harness) {
    const EVENT: &str = "id, name, key, occurred_at, tenant, correlation_id, causation_id, \
                         traceparent, tracestate, depth, payload";
    let (database, spy) = (harness.database(), Spy::new());
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let [log, delayed, delivery, lane] =
        ["log", "delayed", "delivery", "lane"].map(|it| database.table(it));
    if database.is_sqlite() {
        broker.publish(tick(0)).header("actor", "u-7").delay(FOREVER).await.unwrap();
        let release = format!(
            "insert into {log} (position, published_at, {EVENT}) select 1, due_at, {EVENT} from {delayed}"
        );
        database.execute(&format!("{release}; delete from {delayed}")).await;
    } else {
        broker.publish(tick(0)).header("actor", "u-7").await.unwrap();
    }
    broker.settled().await.unwrap();
    let own_lane = |column| format!("(select {column} from {lane})");
    database
        .execute(&format!(
            "insert into {delivery} (consumer, lane, strand, position, published_at, attempts, errors,
                 running, interrupted, dead, reference, {EVENT})
             select {}, {}, 0, position, published_at, 1, '[]', false, false, true, 'r', {EVENT} from {log}",
            own_lane("consumer"),
            own_lane("id"),
        ))
        .await;
    let letter = broker.admin().dead_letter("r").await.unwrap().unwrap();
    assert_eq!(headers(&letter.envelope), [("actor", "u-7")]);
}
