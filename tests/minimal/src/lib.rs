//! A crate that holds only a consumer, and exports nothing that a program could call.

mod private {
    #[eventbus::consumer(pattern = "door.*")]
    async fn in_another_crate(event: &eventbus::RawEvent) {
        println!("handled in another crate: {}", event.json());
    }
}
