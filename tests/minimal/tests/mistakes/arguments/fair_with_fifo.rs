#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(fair)]
async fn bill(_: &Paid) {}

fn main() {}
