#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(batch = 10)]
async fn bill(_: Vec<Paid>) {}

fn main() {}
