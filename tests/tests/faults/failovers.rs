//! A database that comes back with less than a running node remembers.

use eventbus::{Broker, Config, Postgres};
use eventbus_tests::support::{Gate, PostgresDatabase, Recorder, Server, output_of, within};
use sqlx::{AssertSqlSafe, PgPool};
use tempfile::NamedTempFile;

use crate::fixture::*;
use crate::proxy::{Breakage, Proxy};

/// A node whose consumer is in the middle of task 1.
struct Busy {
    broker: Broker,
    proxy: Proxy,
    seen: Recorder<u32>,
    gate: Gate,
}

impl Busy {
    async fn on(database: &PostgresDatabase) -> Self {
        let proxy = Proxy::to(database.options()).await;
        let (seen, gate) = (Recorder::new(), Gate::closed());
        let state = (seen.clone(), gate.clone());
        let gated = consumer(Config::fifo(), state, async |task, (seen, gate)| {
            seen.record(task.number);
            gate.pass().await;
            Ok(())
        });
        let engine = Postgres::new(PgPool::connect_lazy_with(proxy.options()));
        let broker = start(builder().lease(ENDLESS).subscribe(gated), engine).await;
        broker.publish(task(1)).await.unwrap();
        seen.wait_for(1).await;
        Self { broker, proxy, seen, gate }
    }

    /// Lets the consumer reach the database before the node's poller does. Its save must be refused,
    /// and so must its claim, which would go on from its memory of the log.
    async fn reconnect(&self, pool: &PgPool) {
        const LANE: &str = "select token * 1000 + cursor from eventbus.lane";
        const STOP_POLLS: &str =
            "select pg_advisory_xact_lock(pg_typeof(null::eventbus.outbox)::oid::int, 1)";
        const STOP_CLAIMS: &str = "lock eventbus.watermark";
        const CLAIMING: &str = "select count(*) > 0 from pg_locks
            where relation = 'eventbus.watermark'::regclass and not granted";
        let hold = async |lock: &str| {
            pool.begin_with(AssertSqlSafe(format!("begin; {lock}"))).await.unwrap()
        };

        let (polls, claims) = (hold(STOP_POLLS).await, hold(STOP_CLAIMS).await);
        let before = number(pool, LANE).await;
        self.proxy.come_up();
        self.gate.open();
        until(pool, CLAIMING).await;
        claims.rollback().await.unwrap();
        // This waits for the claim to end.
        hold(STOP_CLAIMS).await.rollback().await.unwrap();
        assert_eq!(number(pool, LANE).await, before);
        polls.rollback().await.unwrap();
    }
}

#[tokio::test]
async fn a_restart_repeats_what_was_unsaved_only_once() {
    let server = Server::create("postgres", &[]).await;
    let database = PostgresDatabase::on(server.address()).await;
    let node = Busy::on(&database).await;
    node.proxy.go_down(Breakage::Cut);
    server.stop().await;
    server.start().await;

    node.reconnect(&database.pool().await).await;
    settle(&node.broker).await;
    assert_eq!(node.seen.all(), [1, 1]);
}

#[tokio::test]
async fn a_restore_under_a_running_node_skips_no_new_event_and_leaves_no_one_waiting() {
    let (database, dump) = (PostgresDatabase::new().await, NamedTempFile::new().unwrap());
    let (node, url) = (Busy::on(&database).await, database.url());
    let mut backup = postgres_program("pg_dump");
    output_of(backup.args(["--format=custom", &url, "--file"]).arg(dump.path())).await;
    node.broker.publish_all([task(2), task(3)]).await.unwrap();
    let waiter = node.broker.clone();
    let settling = tokio::spawn(async move { waiter.settled().await });
    // It returns after a poll, by which `settled` has its goal.
    node.broker.admin().resume(CONSUMER).await.unwrap();

    node.proxy.go_down(Breakage::Cut);
    let mut restore = postgres_program("pg_restore");
    restore.args(["--clean", "--single-transaction", "--dbname", &url]);
    output_of(restore.arg(dump.path())).await;
    node.reconnect(&database.pool().await).await;
    within("the wait for lost events to end", settling).await.unwrap().unwrap();

    node.broker.publish(task(4)).await.unwrap();
    settle(&node.broker).await;
    assert!(node.seen.all().ends_with(&[1, 4]), "{:?}", node.seen.all());
}

/// A failover that loses one node's claim gives the same token to the next.
#[tokio::test]
async fn a_node_writes_nothing_in_a_lane_that_another_holds_under_its_token() {
    let database = PostgresDatabase::new().await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let node = builder().lease(ENDLESS).subscribe(writing(CONSUMER, Config::fifo()));
    let broker = start(node, Postgres::new(pool.clone())).await;
    let delay = pool.begin_with("begin; lock effect").await.unwrap();
    broker.publish(task(1)).await.unwrap();
    let writing =
        "select count(*) > 0 from pg_locks where relation = 'effect'::regclass and not granted";
    until(&pool, writing).await;

    execute(&pool, "insert into eventbus.node values ('rival', 'infinity', false)").await;
    execute(&pool, "update eventbus.lane set holder = 'rival'").await;
    delay.rollback().await.unwrap();
    broker.stop().await.unwrap();
    assert_eq!(effects(&pool).await, [0; 0]);
    let untouched = "select count(*) from eventbus.lane where holder = 'rival' and cursor = 0";
    assert_eq!(number(&pool, untouched).await, 1);
}
