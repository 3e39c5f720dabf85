#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(attempts = 3, attempts = 4)]
async fn bill(_: &Paid) {}

fn main() {}
