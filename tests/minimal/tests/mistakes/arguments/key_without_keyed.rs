#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(unordered, key = by_tenant)]
async fn bill(_: &Paid) {}

fn main() {}
