#[eventbus::event(name = "order.paid.v1", version = 2)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

fn main() {}
