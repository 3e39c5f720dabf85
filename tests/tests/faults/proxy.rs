//! A network between a node and its server, which a test can break.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breakage {
    /// Both ends see the connection close.
    Cut,
    /// Nothing more passes, and neither end is told.
    Stall,
}

#[derive(Clone, Copy)]
enum Order {
    None,
    /// Those to which the server has said that it has completed this command.
    Completed(&'static str, Breakage),
    All(Breakage),
}

#[derive(Default)]
struct Traffic {
    listens: usize,
    round_trips: usize,
}

pub struct Proxy {
    options: PgConnectOptions,
    orders: watch::Sender<Order>,
    traffic: watch::Sender<Traffic>,
    down: Arc<AtomicBool>,
    _accepting: JoinSet<()>,
}

impl Proxy {
    pub async fn to(server: PgConnectOptions) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = (server.get_host().to_owned(), server.get_port());
        // The proxy has to read the traffic to know which connection listens.
        let options = server.ssl_mode(sqlx::postgres::PgSslMode::Disable);
        let options = options.host("127.0.0.1").port(socket.local_addr().unwrap().port());
        let (orders, traffic) = (watch::Sender::new(Order::None), watch::Sender::default());
        let down = Arc::new(AtomicBool::new(false));

        let shared = (orders.clone(), traffic.clone(), down.clone());
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let (orders, traffic, down) = shared;
            let mut links = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                let orders = orders.subscribe();
                if !down.load(SeqCst) {
                    links.spawn(link(client, upstream.clone(), orders, traffic.clone()));
                }
            }
        });
        Self { options, orders, traffic, down, _accepting: accepting }
    }

    /// The server by way of this proxy.
    pub fn options(&self) -> PgConnectOptions {
        self.options.clone()
    }

    /// Waits until the server has accepted `LISTEN` so many times in all.
    pub async fn await_listens(&self, count: usize) {
        self.traffic.subscribe().wait_for(|traffic| traffic.listens >= count).await.unwrap();
    }

    /// How often the server has said that it is ready for the next request.
    pub fn round_trips(&self) -> usize {
        self.traffic.borrow().round_trips
    }

    /// Breaks the connections that have sent `LISTEN`.
    pub fn break_listeners(&self, how: Breakage) {
        self.break_those_that_got("LISTEN", how);
    }

    /// Breaks the connections whose last command had this tag, such as `INSERT 0 1`.
    pub fn break_those_that_got(&self, tag: &'static str, how: Breakage) {
        self.orders.send_replace(Order::Completed(tag, how));
    }

    /// Breaks every connection, and closes new ones until [`Self::come_up`].
    pub fn go_down(&self, how: Breakage) {
        self.down.store(true, SeqCst);
        self.orders.send_replace(Order::All(how));
    }

    pub fn come_up(&self) {
        self.down.store(false, SeqCst);
    }
}

async fn link(
    mut client: TcpStream,
    upstream: (String, u16),
    mut orders: watch::Receiver<Order>,
    traffic: watch::Sender<Traffic>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (mut is_listener, mut last_answer) = (false, Vec::new());
    let breakage = loop {
        tokio::select! {
            biased;
            Ok(()) = orders.changed() => match *orders.borrow() {
                Order::All(how) => break how,
                Order::Completed("LISTEN", how) if is_listener => break how,
                Order::Completed(tag, how) if last_answer.windows(tag.len()).any(|it| it == tag.as_bytes()) => break how,
                _ => {}
            },
            read = client.read(&mut request) => {
                let request @ [_, ..] = &request[..read?] else { return Ok(()) };
                server.write_all(request).await?;
            }
            read = server.read(&mut answer) => {
                let answer @ [_, ..] = &answer[..read?] else { return Ok(()) };
                let count = |message: &[u8]| answer.windows(message.len()).filter(|it| *it == message).count();
                let listens = count(b"C\0\0\0\x0bLISTEN");
                is_listener |= listens > 0;
                traffic.send_modify(|traffic| {
                    traffic.listens += listens;
                    traffic.round_trips += count(b"Z\0\0\0\x05");
                });
                answer.clone_into(&mut last_answer);
                client.write_all(answer).await?;
            }
        }
    };
    if breakage == Breakage::Stall {
        std::future::pending::<()>().await;
    }
    Ok(())
}
