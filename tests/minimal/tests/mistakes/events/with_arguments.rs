#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::events(name = "order.v1")]
enum Order {
    Paid(Paid),
}

fn main() {}
