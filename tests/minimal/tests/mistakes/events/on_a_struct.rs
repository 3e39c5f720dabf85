#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::events]
struct Order(Paid);

fn main() {}
