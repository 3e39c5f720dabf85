//! What `run` refuses, and how it reaches a broker that is locked.

use eventbus::{Error, Memory, RawEvent};
use eventbus_tests::support::{Server, output_of};
use tokio::process::Command;

use crate::fixture::*;

fn idle(config: Config) -> [Registration; 1] {
    [noting("idle", config, &Recorder::new())]
}

#[tokio::test]
async fn a_fifo_consumer_is_refused_where_kafka_has_no_one_order() {
    let site = Site::new().await;
    let refused = refusal(site.kafka().partitions(3), idle(Config::fifo())).await;
    assert_mentions(refused, &["\"idle\"", "3 partitions", "`keyed`", "`Kafka::topic`"]);

    let config = || Config::fifo().pattern("*");
    let audit = || [Registration::new("audit", config(), async |_: Delivery<RawEvent>| ())];
    let refused = refusal(site.kafka(), audit()).await;
    assert_mentions(refused, &["\"audit\"", "span Kafka topics", "`keyed`", "`Kafka::topic`"]);
    start(site.kafka().topic("*", "all"), audit()).await.stop().await.unwrap();
}

#[tokio::test]
async fn all_mistakes_in_the_options_come_at_once() {
    let (nowhere, _socket) = dead_address();
    let kafka = Kafka::new(&nowhere, Memory).partitions(0).topic("*", "no spaces").source("a b");
    let refused = refusal(kafka.set("acks", "1").set("sasl.pasword", "hunter2"), []).await;
    let mistakes = ["`partitions`", "no spaces", "`source`", "\"acks\"", "sasl.pasword", "SQLite"];
    assert_mentions(&refused, &mistakes);
    assert!(!refused.contains("hunter2"), "{refused}");
}

#[tokio::test]
async fn a_missing_topic_is_named_if_none_may_be_created() {
    let site = Site::new().await;
    let refused = refusal(site.kafka().create_topics(false), idle(Config::fifo())).await;
    assert_mentions(refused, &[&site.topic("order").name, "create_topics(false)"]);
}

#[tokio::test]
async fn brokers_that_cannot_be_reached_are_named() {
    let (nowhere, _socket) = dead_address();
    let site = Site::on(&nowhere).await;
    let kafka = site.kafka().request_timeout(Duration::from_secs(1));
    let error = within("an error", builder(idle(Config::fifo())).run(kafka)).await.unwrap_err();
    assert!(matches!(error, Error::Storage(_)));
    assert_mentions(error, &[&format!("Kafka at {nowhere}")]);
}

#[tokio::test]
async fn a_consumer_that_reads_kafka_cannot_be_run_without_it() {
    let site = Site::new().await;
    start(site.kafka(), idle(Config::fifo())).await.stop().await.unwrap();
    let error = builder(idle(Config::fifo())).run(&site.url).await.unwrap_err();
    assert_mentions(error, &["\"idle\" reads Kafka", "`Kafka::new"]);
    let refused = refusal(site.kafka().forward_only(["invoice.*"]), []).await;
    assert_mentions(refused, &["\"idle\" reads Kafka", "`forward_only`"]);
}

#[tokio::test]
async fn tls_and_sasl_settings_reach_every_client() {
    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().join("keys.p12").display().to_string();
    let keytool = async |arguments: &str| {
        let store = ["-keystore", &keys, "-storepass", "unlocked"];
        output_of(Command::new("keytool").args(arguments.split(' ')).args(store)).await
    };
    keytool("-genkeypair -keyalg EC -dname CN=broker -ext SAN=IP:127.0.0.1").await;
    let certificate = keytool("-exportcert -rfc").await;
    let settings = [
        "listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name=PLAINTEXT",
        "sasl.enabled.mechanisms=PLAIN",
        "sasl.mechanism.inter.broker.protocol=PLAIN",
        "listener.name.plaintext.plain.sasl.jaas.config=\
         org.apache.kafka.common.security.plain.PlainLoginModule required \
         username=\"app\" password=\"hunter2\" user_app=\"hunter2\";",
        &format!("ssl.keystore.location={keys}\nssl.keystore.password=unlocked"),
        &format!("ssl.truststore.location={keys}\nssl.truststore.password=unlocked"),
    ];
    let server = Server::create("kafka", &settings).await;
    let (site, seen, logs) = (Site::on(server.address()).await, Recorder::new(), Logs::capture());
    let locked = |password: &str| {
        let kafka =
            site.kafka().set("security.protocol", "SASL_SSL").set("ssl.ca.pem", &certificate);
        kafka
            .set("sasl.mechanism", "PLAIN")
            .set("sasl.username", "app")
            .set("sasl.password", password)
    };
    let broker = start(locked("hunter2"), [noting("reader", Config::fifo(), &seen)]).await;
    publish_and_settle(&broker, orders(0..3)).await;
    assert_eq!(seen.all(), [0, 1, 2]);
    broker.stop().await.unwrap();

    let mistyped = locked("hunter3").request_timeout(Duration::from_secs(5));
    let error = builder(idle(Config::fifo())).run(mistyped).await.unwrap_err().to_string();
    assert_mentions(&error, &[server.address(), "Authentication failed"]);
    assert!(!error.contains("hunter") && logs.containing("hunter").is_empty(), "{error}");
}
