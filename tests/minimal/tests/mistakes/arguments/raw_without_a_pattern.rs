#[eventbus::consumer]
async fn audit(_: &eventbus::RawEvent) {}

fn main() {}
