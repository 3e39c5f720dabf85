#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(retry_for = "1h", attempts = 3)]
async fn bill(_: &Paid) {}

fn main() {}
