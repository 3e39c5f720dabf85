#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(timeout = "0s")]
async fn bill(_: &Paid) {}

fn main() {}
