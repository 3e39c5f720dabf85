#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize)]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid) {}

fn main() {}
