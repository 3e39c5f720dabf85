#[eventbus::consumer]
async fn bill(_: &eventbus::Metadata) {}

fn main() {}
