#[eventbus::event(name = "order.paid.v1", release = 1)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid) {}

fn main() {}
