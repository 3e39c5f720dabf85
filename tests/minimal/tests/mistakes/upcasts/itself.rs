#[eventbus::event(name = "order.paid.v2", upcasts = Paid)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

fn main() {}
