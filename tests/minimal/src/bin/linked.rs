//! Publishes one event to consumers that no code names.

use eventbus_minimal as _;

#[eventbus::event(name = "door.opened.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct DoorOpened(u32);

mod outer {
    mod inner {
        #[eventbus::consumer]
        async fn in_another_module(event: &crate::DoorOpened) {
            println!("handled in another module: {}", event.0);
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), eventbus::Error> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let broker = eventbus::run(eventbus::Memory).await?;
    broker.publish(DoorOpened(7)).await?;
    broker.settled().await?;
    broker.stop().await
}
