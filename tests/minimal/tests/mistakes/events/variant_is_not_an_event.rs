#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::events]
enum Order {
    Paid(Paid),
    Other(String),
}

#[eventbus::consumer]
async fn bill(_: &Order) {}

fn main() {}
