//! A broker that wants an OAuth token, and enforces ACLs.

use std::time::SystemTime;

use eventbus::{Health, OAuthToken};
use eventbus_tests::support::Server;
use tokio::net::TcpSocket;

use crate::fixture::*;

/// `{"alg":"none"}` and `{"sub":"app","iat":1,"exp":9999999999}`, which the broker takes unsigned.
const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhcHAiLCJpYXQiOjEsImV4cCI6OTk5OTk5OTk5OX0.";

struct Locked {
    site: Site,
    /// The listener that asks for a token. The site's own lets anyone do anything.
    address: String,
    _server: Server,
}

impl Locked {
    async fn new() -> Self {
        // With address reuse, the broker can listen on a port that this socket keeps from others.
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let settings = [
            &format!(
                "listeners=PLAINTEXT://@ADDRESS@,LOCKED://{address},CONTROLLER://@CONTROLLER@"
            ),
            &format!("advertised.listeners=PLAINTEXT://@ADDRESS@,LOCKED://{address}"),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,LOCKED:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "listener.name.locked.sasl.enabled.mechanisms=OAUTHBEARER",
            "listener.name.locked.oauthbearer.sasl.jaas.config=\
             org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
             unsecuredLoginStringClaim_sub=\"broker\";",
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:ANONYMOUS",
        ];
        let server = Server::create("kafka", &settings).await;
        Self { site: Site::on(server.address()).await, address, _server: server }
    }

    fn kafka(&self) -> Kafka {
        let kafka = Address { brokers: self.address.clone(), ..self.site.address.clone() }.kafka();
        let token = || {
            Ok(OAuthToken::new(format!("{TOKEN}\n"), SystemTime::now() + Duration::from_secs(3600)))
        };
        kafka.set("security.protocol", "SASL_PLAINTEXT").oauth_token(token).group_prefix("shop.")
    }

    async fn acl(&self, change: &str, operation: &str, resource: &[&str]) {
        let rule = [change, "--force", "--allow-principal", "User:app", "--operation", operation];
        self.site.topic("").java("AclCommand", &[&rule[..], resource].concat(), "").await;
    }
}

#[tokio::test]
async fn each_missing_acl_is_named_and_holds_up_only_what_needs_it() {
    let (locked, seen, logs) = (Locked::new().await, Recorder::new(), Logs::capture());
    let (site, reader) = (&locked.site, || [noting("reader", Config::fifo(), &seen)]);
    let (order, invoice) = (site.topic("order"), site.topic("invoice"));
    tokio::join!(order.create(1, &[]), invoice.create(1, &[]));
    order.write_orders([9]).await;
    let refusal = async |kafka| builder(reader()).run(kafka).await.unwrap_err().to_string();

    let no_token = locked.kafka().oauth_token(|| Err("the vault is sealed".into()));
    assert_mentions(
        refusal(no_token.request_timeout(Duration::from_secs(2))).await,
        &["the vault is sealed"],
    );
    assert_mentions(refusal(locked.kafka()).await, &[&order.name, "ACL for Describe"]);
    locked.acl("--add", "Write", &["--topic", &order.name]).await;
    assert_mentions(refusal(locked.kafka()).await, &[&order.name, "ACL for Read on the topic"]);
    locked.acl("--add", "Read", &["--topic", &order.name]).await;
    assert_mentions(
        refusal(locked.kafka()).await,
        &["\"shop.reader\"", "ACL for Read on the group"],
    );
    locked.acl("--add", "Read", &["--group", "shop.", "--resource-pattern-type", "prefixed"]).await;
    locked.acl("--add", "Read", &["--topic", &invoice.name]).await;

    let orphan = Registration::new("orphan", Config::fifo(), async |_: Delivery<Invoiced>| ());
    let broker = start(locked.kafka(), reader().into_iter().chain([orphan])).await;
    broker.publish(Invoiced { n: 1 }).await.unwrap();
    broker.publish_all(orders(0..3)).await.unwrap();
    assert_eq!(seen.wait_for(3).await, [0, 1, 2]);
    let problem = site.await_problem(&[&invoice.name, "ACL for Write"]).await;
    assert_eq!(problem.health, Health::Failing);
    assert_mentions(broker.health().await.unwrap_err(), &[&invoice.name, "ACL for Write"]);
    locked.acl("--add", "Write", &["--topic", &invoice.name]).await;
    settle(&broker).await;
    assert_eq!(invoice.numbers().await, [1]);
    site.await_health(&broker).await;
    broker.stop().await.unwrap();

    locked.acl("--remove", "Read", &["--topic", &invoice.name, "--operation", "Write"]).await;
    let broker = start(locked.kafka(), reader()).await;
    publish_and_settle(&broker, orders([3])).await;
    assert_eq!(seen.all(), [0, 1, 2, 3]);
    assert_eq!(site.await_problem(&[&invoice.name, "ACL"]).await.health, Health::Warning);
    broker.health().await.unwrap();
    broker.stop().await.unwrap();
    assert_eq!(logs.containing(TOKEN), [""; 0]);
}
