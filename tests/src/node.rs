//! What the programs that tests start have in common.

use std::time::Duration;

use eventbus::Broker;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// The lines of standard input. It ends when the test does, however that comes about, and the
/// process ends with it.
pub fn orders() -> UnboundedReceiver<String> {
    let (sender, orders) = unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        std::process::exit(1)
    });
    orders
}

/// Prints each verdict of the health check, until one is `all is well`.
pub async fn report_health(broker: &Broker) {
    while let Err(trouble) = broker.health().await {
        println!("{trouble}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    println!("all is well");
}
