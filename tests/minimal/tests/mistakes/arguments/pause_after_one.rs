#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(unordered, pause_after = 1)]
async fn bill(_: &Paid) {}

fn main() {}
