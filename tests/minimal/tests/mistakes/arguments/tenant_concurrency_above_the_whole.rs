#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(unordered, concurrency = 2, concurrency_per_tenant = 3)]
async fn bill(_: &Paid) {}

fn main() {}
