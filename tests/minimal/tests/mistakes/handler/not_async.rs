#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer]
fn bill(_: &Paid) {}

fn main() {}
