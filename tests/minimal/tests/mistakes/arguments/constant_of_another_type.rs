#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

const TIMEOUT: &str = "5s";

#[eventbus::consumer(timeout = TIMEOUT)]
async fn bill(_: &Paid) {}

fn main() {}
