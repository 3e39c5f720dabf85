#[eventbus::consumer]
async fn bill() {}

fn main() {}
