//! Falls into the linking trap: it depends on a crate of consumers, but never names it.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), eventbus::Error> {
    tracing_subscriber::fmt().with_ansi(false).init();
    eventbus::run(eventbus::Memory).await?.stop().await
}
