#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Old;

#[eventbus::event(name = "order.paid.v2", upcasts = Old)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid) {}

fn main() {}
