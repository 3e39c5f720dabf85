#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(retry_delay = "5m..5s")]
async fn bill(_: &Paid) {}

fn main() {}
